"""A typical time with its 95% interval."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from sweep.core.row import METRICS, Row
from sweep.core.student import student_t
from sweep.core.units import format_ms

# With fewer, not even the least and the greatest sample enclose the median 95% of the time.
ENOUGH_SAMPLES = 6
# The fewest whose interval leaves out the fastest and the slowest.
STRETCHES = 9
WIDE = 0.25


@dataclass(frozen=True)
class Interval:
    """One sample has no bounds."""

    median: float
    low: float | None = None
    high: float | None = None

    def within(self, share: float) -> bool:
        """Whether both bounds are that close to the median."""
        if self.low is None or self.high is None:
            return False
        return max(self.high - self.median, self.median - self.low) <= share * self.median

    def with_median(self, median: float) -> "Interval":
        """The bounds widen to hold it."""
        if self.low is None or self.high is None:
            return Interval(median)
        return Interval(median, min(self.low, median), max(self.high, median))

    def columns(self, metric: str) -> Row:
        return {metric: self.median, f"{metric}_low": self.low, f"{metric}_high": self.high}


def median_interval(samples: Sequence[float]) -> Interval:
    """From the samples' ranks, which assumes nothing of their distribution, if there are enough."""
    count = len(samples)
    if count < ENOUGH_SAMPLES:
        return student_interval(samples)
    outside, ways = 0, 1
    while 40 * (ways + math.comb(count, outside + 1)) <= 2**count:  # 2.5% in each tail
        outside += 1
        ways += math.comb(count, outside)
    ordered = sorted(samples)
    return Interval(statistics.median(ordered), ordered[outside], ordered[-1 - outside])


def drifting_interval(samples: Sequence[float]) -> Interval:
    """For samples in their order of time, where neighbours are alike.

    Many samples of one moment say no more of the next than a few do. So the interval also covers
    that of the medians of consecutive stretches, each taken as one sample.
    """
    overall = median_interval(samples)
    if len(samples) <= STRETCHES:
        return overall
    edges = (len(samples) * index // STRETCHES for index in range(STRETCHES + 1))
    stretches = [statistics.median(samples[a:b]) for a, b in itertools.pairwise(edges)]
    between = median_interval(stretches)
    bounds = [b for b in (overall.low, overall.high, between.low, between.high) if b is not None]
    return Interval(overall.median, min(bounds), max(bounds))


def wide_intervals(row: Row) -> list[dict[str, str]]:
    """The warnings of a row whose times are complete."""
    found = {m: Interval(row[m], row[f"{m}_low"], row[f"{m}_high"]) for m in METRICS}
    return [
        {
            "kind": "wide_interval",
            "message": f"{metric} is {format_ms(one.median)}, but could be anything from "
            f"{format_ms(one.low)} to {format_ms(one.high)}. Measure again on a quieter host, or "
            "raise measure.budget_s or measure.repeats.",
        }
        for metric, one in found.items()
        if one.low is not None and one.high is not None and not one.within(WIDE)
    ]


def student_interval(samples: Sequence[float]) -> Interval:
    """For a few samples, taken as log-normal."""
    median = statistics.median(samples)
    if len(samples) == 1:
        return Interval(median)
    logs = [math.log(sample) for sample in samples]
    reach = student_t(len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    centre = statistics.fmean(logs)
    low, high = math.exp(centre - reach), math.exp(centre + reach)
    return Interval(median, min(low, median), max(high, median))
