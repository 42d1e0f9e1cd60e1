"""The ratio of two measured times, and whether it shows a difference."""

from dataclasses import dataclass

from sweep.core.module_axes import MODULE
from sweep.core.row import Row
from sweep.results.rows import has_warning, is_launch_bound, measured

# Intervals cover the samples of one process. Two processes differ by a few percent more.
LEAST_DIFFERENCE = 0.05
# Launches take longer by up to this factor, for reasons that the host's probe does not see.
LAUNCH_DOUBT = 1.4
# On an idle host, threads that wake each other wait for a core for up to this share of their time.
USUAL_CORE_WAIT = 0.2
# A built-in workload's longer calls wait for the GPU. A user's layer may loop in Python.
MOST_LAUNCH_MS = 100.0

TIMES_SIGN = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Ratio:
    value: float
    low: float
    high: float
    has_intervals: bool  # if not, the side that lacks one was taken as exact

    # The factors by which the host alone may have slowed the top, and the bottom.
    top_excuse: float = 1.0
    bottom_excuse: float = 1.0

    def above_one(self, least: float = LEAST_DIFFERENCE) -> bool:
        return self.low > 1 and self.value > (1 + least) * self.top_excuse

    def below_one(self, least: float = LEAST_DIFFERENCE) -> bool:
        return self.high < 1 and self.value * self.bottom_excuse < 1 / (1 + least)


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
    excuses = (_excuse(top, bottom), _excuse(bottom, top)) if metric == "ms" else ()
    bounds = top_low / bottom_high, top_high / bottom_low
    return Ratio(above / below, *bounds, bool(upper and lower), *excuses)


def host_ratio(top: Row, bottom: Row) -> float | None:
    """How many times as slow the top's host was. None unless both rows have a probe."""
    above, below = measured(top, "host_probe_ms"), measured(bottom, "host_probe_ms")
    if above is None or below is None:
        return None
    counted = "core_wait" in top and "core_wait" in bottom
    return above / below * (_on_a_core(bottom) / _on_a_core(top) if counted else 1)


def within_reach_of_host(row: Row, factor: float) -> float:
    """How much of a host's slowness can show in `ms`: it does not slow the kernels."""
    if has_warning(row, "no_graph") and row["workload"] != MODULE and row["ms"] > MOST_LAUNCH_MS:
        return 1.0
    kernels = measured(row, "device_ms")
    return max(min(factor, row["ms"] / kernels) if kernels else factor, 1.0)


def _excuse(row: Row, other: Row) -> float:
    host, kernels = host_ratio(row, other), ratio(row, other, "device_ms")
    if host is None or (kernels and kernels.above_one() and not is_launch_bound(row)):
        return 1.0
    # Threads that wait come back to cold caches, and share out their work in other ways.
    crowding = max((1 - USUAL_CORE_WAIT) / min(_on_a_core(row), _on_a_core(other)), 1) ** 0.5
    launches = within_reach_of_host(other, LAUNCH_DOUBT) if kernels else 1
    # A core on which the probe takes 1.5 times as long slows torch by 1.5 to 2.4: it counts twice.
    core = max(row["host_probe_ms"] / other["host_probe_ms"], 1)
    return within_reach_of_host(row, max(host * core, launches) * crowding)


def _on_a_core(row: Row) -> float:
    return max(1 - float(row.get("core_wait", 0)), 0.01)


def format_ratio(value: float) -> str:
    if value >= 99.5:
        return f"{value:,.0f}{TIMES_SIGN}"
    return f"{value:#.3g}{TIMES_SIGN}" if value >= 0.001 else f"{value:.1e}{TIMES_SIGN}"
