"""The columns that a report draws, and how their values read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sweep.core.row import Row
from sweep.core.units import format_ms
from sweep.results.rows import is_launch_bound


@dataclass(frozen=True)
class Quantity:
    stem: str  # of its files
    column: str
    predicted: str | None  # the column that holds its prediction
    title: str
    format: Callable[[float], str]
    base: int  # of a logarithmic axis
    of: str = ""  # what a time is the time of

    @property
    def other_time(self) -> "Quantity | None":
        return {"ms": KERNELS, "device_ms": EAGER}.get(self.column)


def format_time(ms: float) -> str:
    return f"{ms * 1e3:.3g} \N{MICRO SIGN}s" if ms < 0.9995 else format_ms(ms)


def format_memory(gib: float) -> str:
    units = (("TiB", 2**10), ("GiB", 1), ("MiB", 2**-10), ("KiB", 2**-20))
    unit, size = next((found for found in units if gib >= found[1]), units[-1])
    amount = gib / size
    return f"{amount:.0f} {unit}" if amount >= 100 else f"{amount:.3g} {unit}"


def format_estimate(size: float) -> str:
    """A length that lies between measured ones, to two digits."""
    unit, suffix = next((u, s) for u, s in ((2**20, "M"), (2**10, "K"), (1, "")) if size >= u)
    return f"{float(f'{size / unit:.2g}'):g}{suffix}"


EAGER = Quantity(
    "time", "ms", "predicted_ms", "Time of one call", format_time, 10, "eager calls on this host"
)
# What is predicted is `ms`, which includes Python's share.
KERNELS = Quantity("time", "device_ms", None, "Device time of one call", format_time, 10, "kernels")
TIMES = {time.column: time for time in (EAGER, KERNELS)}
MEMORY = Quantity("memory", "mem_gb", "predicted_mem_gb", "Peak memory", format_memory, 2)


def times_for(rows: Iterable[Row], chosen: Quantity) -> tuple[Quantity, ...]:
    """Those in which to state a conclusion that rests on these rows."""
    return (KERNELS, EAGER) if any(map(is_launch_bound, rows)) else (chosen,)


def other_time_in_words(row: Row, quantity: Quantity) -> str:
    """Empty unless the row is launch-bound."""
    other = quantity.other_time
    if other is None or other.column not in row or not is_launch_bound(row):
        return ""
    name = "launch-bound: kernels" if other is KERNELS else "launch-bound: eager"
    return f"{name} {other.format(row[other.column])}"
