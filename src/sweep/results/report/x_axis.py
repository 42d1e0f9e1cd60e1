"""The parameter on the x axis: which it is by default, and how it and its values read."""

from collections.abc import Sequence

import pyarrow as pa

from sweep.core.point import extents
from sweep.core.row import Row
from sweep.core.units import format_size
from sweep.results.axis_columns import axis_values
from sweep.results.curves import LENGTH, position
from sweep.results.ratio import TIMES_SIGN
from sweep.results.rows import distinguishing_names, length, module_axes, parameter
from sweep.workloads.catalog import PARAMETER_COLUMNS

LEAST_VALUES = 3  # Two are better shown as bars.

_LABELS = {
    LENGTH: "Sequence length (tokens)",
    "resolution": "Extent of each axis",
    "hidden_dim": "Hidden size",
    "batch_size": "Batch size",
    "num_heads": "Heads",
    "num_kv_heads": "Key and value heads",
    "state_size": "State size",
    "kernel_size": "Kernel size",
}


def numeric_parameters(table: pa.Table) -> list[str]:
    """Those that some row has."""
    ours = (n for n, type_ in PARAMETER_COLUMNS.items() if type_ is int)
    axes = axis_values(table).items()
    return [
        *(name for name in ours if table[name].null_count < len(table)),
        *(name for name, found in axes if {int, float} & set(map(type, found.values()))),
    ]


def swept(rows: Sequence[Row]) -> str:
    """The length, unless that is fixed and one numeric parameter alone tells the points apart."""
    worked_out = {name for row in rows for name in row.get("derived", ())}
    names = [name for name in distinguishing_names(rows) if name not in (LENGTH, *worked_out)]
    if len(names) != 1 or len(set(map(length, rows))) > 1:
        return LENGTH
    values = {parameter(row, names[0]) for row in rows} - {None}
    numeric = all(type(value) in (int, float) for value in values)
    by_series = {(row["series"], parameter(row, names[0])) for row in rows}
    on_curves = len(by_series) > len({row["series"] for row in rows})
    return names[0] if numeric and on_curves and len(values) >= LEAST_VALUES else LENGTH


def shows_extents(x: str, rows: Sequence[Row]) -> bool:
    """Where they are unequal, a length does not tell them."""
    return x == LENGTH and any(isinstance(row.get("resolution"), str) for row in rows)


def shapes_along(x: str, rows: Sequence[Row]) -> dict[float, str]:
    """The extents at each position, if the axis shows them."""
    shown = (row for row in rows if "resolution" in row) if shows_extents(x, rows) else ()
    return {position(row): TIMES_SIGN.join(map(str, extents(row))) for row in shown}


def axis_label(x: str, rows: Sequence[Row]) -> str:
    if shows_extents(x, rows):
        return "Extents, placed by their tokens"
    if x == LENGTH and all(row.get("decode") for row in rows):
        return "Context (tokens)"
    return x if any(x in module_axes(row) for row in rows) else _LABELS.get(x, x)


def length_unit(rows: Sequence[Row]) -> str:
    return "tokens of context" if all(row.get("decode") for row in rows) else "tokens"


def format_position(x: str, value: float) -> str:
    """A length of 1024 is 1K, but nobody calls a width that."""
    if not isinstance(value, int):
        return f"{value:g}"
    return format_size(value) if x == LENGTH or value > 2**14 else str(value)


def format_estimate(x: str, value: float) -> str:
    """A position that lies between measured ones, to two digits."""
    units = ((2**20, "M"), (2**10, "K")) if x == LENGTH else ()
    unit, suffix = next(((u, s) for u, s in units if value >= u), (1, ""))
    return f"{float(f'{value / unit:.2g}'):g}{suffix}"
