"""The ratio of two measured times, and whether it shows a difference."""

from dataclasses import dataclass

from sweep.core.row import Row
from sweep.results.rows import measured

# Intervals cover the samples of one process. Two processes differ by a few percent more.
LEAST_DIFFERENCE = 0.05

TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Ratio:
    value: float
    low: float
    high: float
    has_intervals: bool  # if not, the side that lacks one was taken as exact

    def above_one(self, least: float = LEAST_DIFFERENCE) -> bool:
        return self.low > 1 and self.value > 1 + least

    def below_one(self, least: float = LEAST_DIFFERENCE) -> bool:
        return self.high < 1 and self.value < 1 / (1 + least)


def interval(row: Row, metric: str) -> tuple[float, float] | None:
    low, high = measured(row, f"{metric}_low"), measured(row, f"{metric}_high")
    return None if low is None or high is None else (low, high)


def ratio(top: Row, bottom: Row, metric: str) -> Ratio | None:
    """None unless both are `ok` and timed. Its bounds pair the far ends of the two intervals."""
    above, below = measured(top, metric), measured(bottom, metric)
    if above is None or below is None:
        return None
    upper, lower = interval(top, metric), interval(bottom, metric)
    top_low, top_high = upper or (above, above)
    bottom_low, bottom_high = lower or (below, below)
    return Ratio(above / below, top_low / bottom_high, top_high / bottom_low, bool(upper and lower))


def format_ratio(value: float) -> str:
    if value >= 99.5:
        return f"{value:,.0f}{TIMES}"
    return f"{value:#.3g}{TIMES}" if value >= 0.001 else f"{value:.1e}{TIMES}"
