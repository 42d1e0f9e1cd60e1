"""Moves the axes of users' modules out of the columns of their names, and back.

Inside sweep they stand only in the column `module_axes`. Every other column then has its fixed
type and its one meaning, and may be read or filled in without a thought for them. They get their
own columns last of all, in the table that the user is given.
"""

from collections import defaultdict
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.module_axes import MODULE, MODULE_AXES, decode_axes
from sweep.core.point import Scalar
from sweep.results.schema import (
    TYPES,
    as_text,
    column_order,
    common_type,
    inferred_array,
    spelt_array,
)


def axis_values(table: pa.Table) -> dict[str, dict[str, Scalar]]:
    """Each axis's value, by the texts in `module_axes` that have it."""
    found: dict[str, dict[str, Scalar]] = defaultdict(dict)
    for text in _texts(table):
        for name, value in (decode_axes(text) or {}).items():
            # That column already holds an axis of its own name, among the others.
            if name != MODULE_AXES:
                found[name][text] = value
    return dict(found)


def having(table: pa.Table, texts: list[str]) -> pa.ChunkedArray:
    """Marks the rows with one of these texts in `module_axes`."""
    return pc.is_in(table[MODULE_AXES], pa.array(texts, pa.string()))


def lacking_axes(table: pa.Table) -> pa.ChunkedArray:
    """Marks the rows of modules that do not list their axes, as those of release 0.1 do not."""
    listing = having(table, [text for text in _texts(table) if decode_axes(text) is not None])
    return pc.and_not(pc.equal(table["workload"], MODULE), listing)


def without_axis_columns(table: pa.Table) -> pa.Table:
    """Empties the cells that repeat `module_axes`."""
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    for name, by_text in axis_values(table).items():
        if name in columns:
            columns[name] = pc.if_else(having(table, list(by_text)), None, columns[name])
    return pa.table(columns)


def with_axis_columns(table: pa.Table) -> pa.Table:
    """A fixed column keeps its type if the axes of its name fit it. Otherwise it is text."""
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    for name, by_text in axis_values(table).items():
        places = pc.index_in(table[MODULE_AXES], pa.array(list(by_text)))
        values = list(by_text.values())
        axis, others = inferred_array(values), columns.get(name)
        if others is None or (name not in TYPES and others.null_count == len(others)):
            columns[name] = pc.take(axis, places)
        elif (fitted := _fitted(axis, name, others.type)) is not None:
            columns[name] = pc.coalesce(pc.take(fitted, places), others.cast(fitted.type))
        else:
            columns[name] = pc.coalesce(pc.take(spelt_array(values), places), as_text(others))
    ordered = {name: columns[name] for name in column_order(columns)}
    return pa.table(ordered, metadata=table.schema.metadata)


def _texts(table: pa.Table) -> list[str]:
    return list(pc.unique(table[MODULE_AXES]).drop_null().to_pylist())


def _fitted(axis: pa.Array, name: str, type_: pa.DataType) -> pa.Array | None:
    """A number fits a column of numbers that can hold it exactly."""
    shared = common_type({axis.type, type_})
    if shared != pa.string():
        with suppress(pa.ArrowInvalid):
            return axis.cast(TYPES.get(name, shared))
    return None
