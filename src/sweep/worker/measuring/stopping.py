"""Decides when there are enough samples."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sweep.worker.interval import ENOUGH_SAMPLES, median_interval

MOST_SAMPLES = 300
# A sample is begun only if one this many times as long as the last would still fit.
HEADROOM = 1.2


@dataclass(frozen=True)
class StoppingRule:
    limit_s: float  # never passed
    patience_s: float  # how long a wide interval is worth more samples
    least_s: float  # a shorter look can fall wholly within one passing disturbance
    precision: float  # the share of the median within which both bounds should lie

    def is_met(self, samples: Sequence[float], elapsed_s: float, next_s: float) -> bool:
        if elapsed_s + HEADROOM * next_s > self.limit_s or len(samples) >= MOST_SAMPLES:
            return True
        if len(samples) < ENOUGH_SAMPLES:
            return False
        if elapsed_s >= self.patience_s:
            return True
        return elapsed_s >= self.least_s and median_interval(samples).within(self.precision)


def collect(
    sample: Callable[[], float], rule: StoppingRule, taken_ms: float | None = None
) -> list[float]:
    """Adds to a sample of one call already taken, or else takes at least one, which must fit."""
    began = latest = time.perf_counter()
    samples = [] if taken_ms is None else [taken_ms]
    next_s = sum(samples) / 1e3
    while not (samples and rule.is_met(samples, latest - began, next_s)):
        samples.append(sample())
        before, latest = latest, time.perf_counter()
        next_s = latest - before
    return samples
