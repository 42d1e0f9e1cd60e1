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


def collect(sample: Callable[[], float], rule: StoppingRule) -> list[float]:
    """At least one sample: the caller has seen to it that the first one fits."""
    began = latest = time.perf_counter()
    samples = []
    while True:
        samples.append(sample())
        before, latest = latest, time.perf_counter()
        if rule.is_met(samples, latest - began, latest - before):
            return samples
