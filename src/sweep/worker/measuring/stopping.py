"""Decides when there are enough samples."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sweep.worker.interval import ENOUGH_SAMPLES, median_interval

# A sample is begun only if one this many times as long as the last would still fit.
HEADROOM = 1.2
PATIENCE_SHARE = 1 / 16  # of the budget, for each metric
# Times the patience, while other processes have spoilt all but a few samples.
CROWDED_PATIENCE = 3


@dataclass(frozen=True)
class Pace:
    sample_ms: float  # calls are batched until the clock and the final wait vanish in a sample
    warm_up_s: float
    least_s: dict[str, float]  # for each metric: a host changes more than a GPU does
    precision: float

    def rule(self, metric: str, budget_s: float, limit_s: float, points: int = 1) -> "StoppingRule":
        patience_s, least_s = PATIENCE_SHARE * budget_s, self.least_s[metric]
        return StoppingRule(limit_s, points * patience_s, points * least_s, self.precision)


PACES = {
    "cpu": Pace(1.0, 0.01, {"ms": 0.04}, 0.02),
    "cuda": Pace(4.0, 0.03, {"ms": 0.2, "device_ms": 0.1}, 0.005),
}


@dataclass(frozen=True)
class StoppingRule:
    limit_s: float  # never passed
    patience_s: float  # how long a wide interval is worth more samples
    least_s: float  # a shorter look can fall wholly within one passing disturbance
    precision: float  # the share of the median within which both bounds should lie
    most_samples: int = 150

    def is_met(
        self,
        samples: Sequence[float],
        elapsed_s: float,
        next_s: float,
        is_crowded_out: bool = False,
    ) -> bool:
        if elapsed_s + HEADROOM * next_s > self.limit_s:
            return True
        if len(samples) >= self.most_samples:
            return elapsed_s >= min(self.least_s, self.patience_s)
        if len(samples) < ENOUGH_SAMPLES:
            return False
        if is_crowded_out:
            return elapsed_s >= CROWDED_PATIENCE * self.patience_s
        if elapsed_s >= self.patience_s:
            return True
        return elapsed_s >= self.least_s and median_interval(samples).within(self.precision)


def collect(
    sample: Callable[[], float],
    rule: StoppingRule,
    taken_ms: float | None = None,
    is_crowded_out: Callable[[], bool] = lambda: False,
) -> list[float]:
    """Adds to a sample of one call already taken, or else takes at least one, which must fit."""
    began = latest = time.perf_counter()
    samples = [] if taken_ms is None else [taken_ms]
    next_s = sum(samples) / 1e3
    while not (samples and rule.is_met(samples, latest - began, next_s, is_crowded_out())):
        samples.append(sample())
        before, latest = latest, time.perf_counter()
        next_s = latest - before
    return samples
