"""Gives imported rows, and those of earlier releases, what follows from their columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.point import LENGTH_PARAMS, Scalar
from sweep.results.axis_columns import without_axis_columns
from sweep.results.order import groups
from sweep.results.reading.imported import NEVER_ASSUMED
from sweep.results.rows import default_in
from sweep.results.schema import TYPES
from sweep.workloads.catalog import SPECS
from sweep.workloads.spec import Parameter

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
        table = _filled(table, name, pc.and_(earlier, table[name].is_null()), values)
    return table


def _with_later_parameters(table: pa.Table) -> pa.Table:
    """Gives an earlier release's rows the parameters that their workload has gained since.

    A new parameter's default is what was measured before there was a choice.
    """
    for workload in SPECS.keys() & pc.unique(table["workload"]).to_pylist():
        its_rows, parameters = pc.equal(table["workload"], workload), SPECS[workload].parameters
        for place, one in enumerate(parameters):
            if one.default is None or one.name in NEVER_ASSUMED:
                continue
            if pc.any(lacking := pc.and_(its_rows, table[one.name].is_null())).as_py():
                table = _filled(table, one.name, lacking, _defaults(table, one, parameters[:place]))
    return table


def _defaults(table: pa.Table, of: Parameter, earlier: Sequence[Parameter]) -> Scalar | pa.Array:
    if of.default is not None and not callable(of.default):
        return of.default
    names = [one.name for one in earlier if one.name not in LENGTH_PARAMS]
    first, group = groups(table, names)
    values = [default_in(row, of) for row in table.select(names).take(first).to_pylist()]
    return pa.array(values, TYPES[of.name]).take(group)


def _filled(
    table: pa.Table, name: str, rows: pa.ChunkedArray, values: Scalar | pa.Array
) -> pa.Table:
    column = pc.if_else(rows, values, table[name])
    return table.set_column(table.schema.get_field_index(name), name, column)
