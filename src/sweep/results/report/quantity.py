"""The columns that a report draws: how their values read, and which way is better."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import pyarrow as pa

from sweep.core.row import COLUMNS, Row
from sweep.core.status import Status
from sweep.core.units import format_memory, format_ms
from sweep.results.gates.readings import HIGHER_IS_BETTER
from sweep.results.ratio import Ratio, interval, ratio
from sweep.results.rows import is_launch_bound, measured, module_axes, to_rows

LOWER, HIGHER = "lower", "higher"


@dataclass(frozen=True)
class Quantity:
    stem: str  # of its files
    column: str
    title: str
    format: Callable[[float], str]
    better: str | None = None  # None where neither way is
    predicted: str | None = None  # the column that holds its prediction
    base: int | None = None  # of its axis, if that is always logarithmic
    time: str | None = None  # the column of the time that it is, or that it is a rate over
    of: str = ""  # what that time is the time of

    @property
    def other_time(self) -> "Quantity | None":
        """The same for the kernels in place of the eager call, or the other way round."""
        pair = _PAIRS.get(self.stem, ())
        return next((one for one in pair if one is not self), None)

    @property
    def is_eager(self) -> bool:
        return self.time == "ms"

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.better} is better)" if self.better else self.title

    def at(self, row: Row) -> float | None:
        """What was measured. An error or a count may well be zero."""
        if self.base or self.time:
            return measured(row, self.column)
        return row.get(self.column) if row["status"] == Status.OK else None

    def best(self, values: Iterable[float]) -> float:
        return max(values) if self.better == HIGHER else min(values)

    def advantage(self, row: Row, other: Row) -> Ratio | None:
        """How many times as good the row is. A rate inherits all doubts about its time."""
        if self.better == LOWER:
            return ratio(other, row, self.column)
        plain = ratio(row, other, self.column)
        times = (_time_under(one, self) for one in (row, other))
        if plain is None or len(under := set(times)) > 1 or not (time := under.pop()):
            return plain
        if (found := ratio(other, row, time)) is None:
            return plain
        work = plain.value / found.value
        return replace(found, value=plain.value, low=found.low * work, high=found.high * work)


def _time_under(row: Row, rate: Quantity) -> str | None:
    if rate.column in DEVICE_RATES:
        return "device_ms" if "device_ms" in row else "ms"
    return rate.time


def format_time(ms: float) -> str:
    return f"{ms * 1e3:.3g} \N{MICRO SIGN}s" if ms < 0.9995 else format_ms(ms)


def format_count(count: float) -> str:
    """In powers of ten, unlike a length: hence the small k."""
    units = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
    unit, suffix = next(((u, s) for u, s in units if abs(count) >= 0.9995 * u), (1, ""))
    return f"{float(f'{count / unit:.3g}'):g}{suffix}"


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


_CALLS = "eager calls on this host"
EAGER = Quantity(
    "time", "ms", "Time of one call", format_time, LOWER, "predicted_ms", 10, "ms", _CALLS
)
# What is predicted is `ms`, which includes Python's share.
KERNELS = replace(
    EAGER,
    column="device_ms",
    title="Device time of one call",
    predicted=None,
    time="device_ms",
    of="kernels",
)
EAGER_RATE = Quantity(
    "tokens_per_s", "tokens_per_s", "Tokens per second", format_count, HIGHER, time="ms", of=_CALLS
)
KERNEL_RATE = replace(EAGER_RATE, column="device_tokens_per_s", time="device_ms", of="kernels")
MEMORY = Quantity("memory", "mem_gb", "Peak memory", format_memory, LOWER, "predicted_mem_gb", 2)
STATE = Quantity("state", "state_gb", "State kept between tokens", format_memory, LOWER, base=2)
TIMES = {time.column: time for time in (EAGER, KERNELS)}

_PAIRS = {pair[0].stem: pair for pair in ((KERNELS, EAGER), (KERNEL_RATE, EAGER_RATE))}
_KNOWN = {one.column: one for one in (EAGER, KERNELS, EAGER_RATE, MEMORY, STATE)}
DEVICE_RATES = ("tflops", "gbps", "roofline_fraction")
_LOWER_IS_BETTER = (
    *("ms_low", "ms_high", "device_ms_low", "device_ms_high", "setup_s"),
    *("rel_err", "max_abs", "mean_abs", "p99_abs", "mse"),
)
_READINGS: dict[str, tuple[str, Callable[[float], str]]] = {
    "tflops": ("TFLOPS", _format_number),
    "gbps": ("Bandwidth in GB/s", _format_number),
    "roofline_fraction": ("Share of the floor", lambda share: f"{100 * share:.3g}%"),
    "setup_s": ("Set-up time in seconds", _format_number),
    "rel_err": ("Relative error", _format_number),
    "cosine": ("Cosine to the reference", "{:.7g}".format),
    "parameters": ("Weights", format_count),
    "flops": ("Operations in a call", format_count),
    "bytes": ("Bytes moved in a call", format_count),
}


def quantity_of(column: str) -> Quantity:
    if column in _KNOWN:
        return _KNOWN[column]
    title, format_ = _READINGS.get(column, (column, _format_number))
    better = HIGHER if column in HIGHER_IS_BETTER else LOWER if column in _LOWER_IS_BETTER else None
    # A column that came with a file may have any name, and a figure's must be safe.
    is_plain = column.isascii() and column.isidentifier()
    stem = column if is_plain and column not in {one.stem for one in _KNOWN.values()} else "metric"
    return Quantity(stem, column, title, format_, better)


def rows_to_draw(table: pa.Table, column: str) -> list[Row]:
    """`column` is read also if it is none of sweep's own, such as an axis of a user's module."""
    return [with_rates(_with_axis(row, column)) for row in to_rows(table, [*COLUMNS, column])]


def _with_axis(row: Row, name: str) -> Row:
    """An axis that is named like a measurement must not be ranked among the measured values."""
    value = None if name in COLUMNS else module_axes(row).get(name)
    return row | {name: value} if type(value) in (int, float) else row


def with_rates(row: Row) -> Row:
    """Adds the kernels' own tokens per second, and to both rates the intervals of their times."""
    rate, ms = measured(row, EAGER_RATE.column), measured(row, "ms")
    if rate is None or ms is None:
        return row
    added = {}
    for one, time in ((EAGER_RATE, "ms"), (KERNEL_RATE, "device_ms")):
        if taken := measured(row, time):
            added[one.column] = rate * (ms / taken)
        if span := interval(row, time):
            added[f"{one.column}_high"], added[f"{one.column}_low"] = (rate * ms / t for t in span)
    return row | added


def times_for(rows: Iterable[Row], chosen: Quantity) -> tuple[Quantity, ...]:
    """Those in which to state a conclusion that rests on these rows."""
    return _PAIRS.get(chosen.stem, (chosen,)) if any(map(is_launch_bound, rows)) else (chosen,)


def is_pale(row: Row, quantity: Quantity) -> bool:
    """A figure pales the eager call of a launch-bound row, which says little of its kernels."""
    return quantity.is_eager and is_launch_bound(row)


def other_time_in_words(row: Row, quantity: Quantity) -> str:
    """Empty unless the row is launch-bound."""
    other = quantity.other_time
    if other is None or other.column not in row or not is_launch_bound(row):
        return ""
    name = "launch-bound: eager" if other.is_eager else "launch-bound: kernels"
    return f"{name} {other.format(row[other.column])}"
