"""The Arrow types of a row's columns, and the joining of tables that hold some of them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.row import COLUMNS, IDENTITY, Kind
from sweep.workloads.catalog import PARAMETER_COLUMNS


def _records(*names: str) -> pa.DataType:
    return pa.list_(pa.struct([(name, pa.string()) for name in names]))


KIND_TYPES = {
    Kind.INT: pa.int64(),
    Kind.FLOAT: pa.float64(),
    Kind.TEXT: pa.string(),
    Kind.TIME: pa.timestamp("us", "UTC"),
    Kind.INTS: pa.list_(pa.int64()),
    Kind.TEXTS: pa.list_(pa.string()),
    Kind.TEXT_MAP: pa.map_(pa.string(), pa.string()),
    Kind.REJECTIONS: _records("backend", "reason"),
    Kind.WARNINGS: _records("kind", "message"),
}
SCALAR_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}

_IDENTITY = {name: KIND_TYPES[kind] for name, kind in IDENTITY.items()}
_PARAMETERS = {name: SCALAR_TYPES[type_] for name, type_ in PARAMETER_COLUMNS.items()}
_REST = {name: KIND_TYPES[kind] for name, kind in COLUMNS.items() if name not in IDENTITY}
TYPES: dict[str, pa.DataType] = _IDENTITY | _PARAMETERS | _REST

_JSON = json.JSONEncoder(ensure_ascii=False)


def column_order(names: Iterable[str]) -> list[str]:
    """Every fixed column, and after the parameters those of `names` that are not fixed."""
    return [*_IDENTITY, *_PARAMETERS, *sorted(set(names) - TYPES.keys()), *_REST]


def combine(tables: Sequence[pa.Table]) -> pa.Table:
    """One table with every fixed column. The fixed columns of `tables` must have their types."""
    found = defaultdict(set)
    for field in (field for table in tables for field in table.schema):
        found[field.name].add(field.type)
    schema = pa.schema({n: TYPES.get(n, common_type(found[n])) for n in column_order(found)})
    return pa.concat_tables([schema.empty_table(), *(_fill(t, schema) for t in tables)])


def inferred_array(values: Sequence[Any]) -> pa.Array:
    """Of the one type that holds all these JSON values, or else text."""
    type_ = common_type({SCALAR_TYPES.get(type(v), pa.string()) for v in values if v is not None})
    if type_ != pa.string():
        with suppress(OverflowError, pa.ArrowInvalid):  # from a very large integer
            return pa.array(values, type_)
    return spelt_array(values)


def spelt_array(values: Sequence[Any]) -> pa.Array:
    """Text, with all other values as JSON."""
    texts = [v if v is None or isinstance(v, str) else _JSON.encode(v) for v in values]
    return pa.array(texts, pa.string())


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists and maps as JSON."""
    if not pa.types.is_nested(column.type):
        return column.cast(pa.string())
    shape = dict if pa.types.is_map(column.type) else list
    values = [None if value is None else shape(value) for value in column.to_pylist()]
    return pa.chunked_array([spelt_array(values)])


def without_nan(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """NaN and infinity become null, as they do when a worker writes them."""
    if not pa.types.is_floating(column.type):
        return column
    finite = pc.is_finite(column)
    return column if pc.all(finite, min_count=0).as_py() else pc.if_else(finite, column, None)


def common_type(types: set[pa.DataType]) -> pa.DataType:
    filled = types - {pa.null()}
    if len(filled) == 1:
        return filled.pop()
    return pa.float64() if filled == {pa.int64(), pa.float64()} else pa.string()


def _fill(table: pa.Table, schema: pa.Schema) -> pa.Table:
    present = dict(zip(table.schema.names, table.columns, strict=True))
    # Empty columns of one type share their buffer.
    nulls = {type_: pa.nulls(len(table), type_) for type_ in set(schema.types)}
    columns = [
        present[field.name].cast(field.type, safe=False)
        if field.name in present and present[field.name].null_count < len(table)
        else nulls[field.type]
        for field in schema
    ]
    return pa.table(columns, schema=schema)
