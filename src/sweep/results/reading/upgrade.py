"""Gives imported rows, and those of earlier releases, what follows from their columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.results.axis_columns import without_axis_columns
from sweep.results.order import groups
from sweep.results.reading.imported import NEVER_ASSUMED
from sweep.results.schema import TYPES
from sweep.workloads.catalog import CONSTANT_DEFAULTS

_MOST_AXES = 8  # A damaged row could ask for a list of any length.


def upgraded(table: pa.Table) -> pa.Table:
    return without_axis_columns(_with_later_columns(_with_later_parameters(table)))


def _with_later_columns(table: pa.Table) -> pa.Table:
    """A row with a length and no `extents` is from before unequal extents and decoding."""
    earlier = pc.and_(table["seq_len"].is_valid(), table["extents"].is_null())
    if not pc.any(earlier).as_py():
        return table
    first, shape = groups(table, ("data_dim", "resolution"))
    shapes = zip(
        *(table[n].take(first).to_pylist() for n in ("data_dim", "resolution")), strict=True
    )
    lists = [
        [size] * axes if size and 0 < (axes or 0) <= _MOST_AXES else None for axes, size in shapes
    ]
    batch, length, ms = (
        np.asarray(table[n].cast(pa.float64(), safe=False)) for n in ("batch_size", "seq_len", "ms")
    )
    rate = 1e3 * batch * length / np.where(ms > 0, ms, np.nan)
    filled = {
        "extents": pa.array(lists, TYPES["extents"]).take(shape),
        "tokens_per_s": pa.array(rate, mask=~np.isfinite(rate)),
    }
    for name, values in filled.items():
        lacking = pc.and_(earlier, table[name].is_null())
        column = pc.if_else(lacking, values, table[name])
        table = table.set_column(table.schema.get_field_index(name), name, column)
    return table


def _with_later_parameters(table: pa.Table) -> pa.Table:
    """Gives an earlier release's rows the parameters that their workload has gained since.

    A new parameter's default is what was measured before there was a choice.
    """
    for workload in CONSTANT_DEFAULTS.keys() & pc.unique(table["workload"]).to_pylist():
        its_rows = pc.equal(table["workload"], workload)
        for name, default in CONSTANT_DEFAULTS[workload].items():
            lacking = pc.and_(its_rows, table[name].is_null())
            if name not in NEVER_ASSUMED and pc.any(lacking).as_py():
                filled = pc.if_else(lacking, default, table[name])
                table = table.set_column(table.schema.get_field_index(name), name, filled)
    return table
