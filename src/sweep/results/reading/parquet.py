"""Reads a Parquet file of sweep's."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sweep.core.errors import InputError
from sweep.core.module_axes import MODULE_AXES, RESERVED, encode_axes, unlisted_axes
from sweep.core.row import refuse_newer
from sweep.results.axis_columns import lacking_axes, without_axis_columns
from sweep.results.reading.conversion import OWN_KEYS, typed_column
from sweep.results.schema import SCALAR_TYPES, TYPES, inferred_array, without_nan
from sweep.results.series_order import stored_order, with_order

_MAGIC = b"PAR1"


def is_parquet(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        return True
    if not path.is_file():  # Looking would use up the start of a pipe.
        return False
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read_parquet(path: Path) -> pa.Table:
    """Also one that pandas or DuckDB has filtered and written again, with their types."""
    stored = _read(path)
    columns = _columns(stored, path)
    columns.pop("__index_level_0__", None)
    table = without_axis_columns(_with_axes_listed(columns, path))
    typed = pa.table({name: _typed(table[name], name, path) for name in table.schema.names})
    return with_order(typed, stored_order(stored))


def read_keys(path: Path) -> pa.Table:
    """Only the columns that place a row, which takes a fraction of the time."""
    columns = _columns(_read(path, [*OWN_KEYS, "attempt"]), path)
    columns.setdefault("attempt", pa.chunked_array([pa.nulls(len(columns["status"]))]))
    return pa.table({name: _typed(column, name, path) for name, column in columns.items()})


def _read(path: Path, names: Sequence[str] | None = None) -> pa.Table:
    try:
        # Arrow's threads can abort the process if they let go of a Python file while it exits.
        with pa.OSFile(bytes(path)) as file:
            return pq.ParquetFile(file).read(names)
    except pa.ArrowException as error:
        raise InputError(f"{path}: not a readable Parquet file ({error})") from error


def _columns(table: pa.Table, path: Path) -> dict[str, pa.ChunkedArray]:
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    if "schema" in columns:
        refuse_newer(pc.max(_typed(columns["schema"], "schema", path)).as_py(), path)
    for key in OWN_KEYS:
        if key not in columns or columns[key].null_count:
            raise InputError(f"{path}: not sweep's results: a row has no {key!r}")
    return columns


def _with_axes_listed(columns: dict[str, pa.ChunkedArray], path: Path) -> pa.Table:
    """Fills in `module_axes` for the rows of release 0.1."""
    workload = _typed(columns["workload"], "workload", path)
    listed = columns.get(MODULE_AXES, pa.chunked_array([pa.nulls(len(workload))]))
    listed = _typed(listed, MODULE_AXES, path)
    lacking = lacking_axes(pa.table({"workload": workload, MODULE_AXES: listed})).combine_chunks()
    found = {
        name: _unspelt(column.filter(lacking).to_pylist())
        for name, column in columns.items()
        if name not in RESERVED and column.null_count < len(column)
    }
    texts = [
        encode_axes(unlisted_axes({name: values[index] for name, values in found.items()}))
        for index in range(lacking.true_count)
    ]
    listed = pc.replace_with_mask(listed.combine_chunks(), lacking, pa.array(texts, pa.string()))
    return pa.table(columns | {MODULE_AXES: listed})


def _unspelt(values: list[Any]) -> list[Any]:
    """An axis of mixed values, such as [64, full], was written as text."""

    def unspelt(value: Any) -> Any:
        with suppress(ValueError, TypeError):
            if isinstance(found := json.loads(value), int | float) and json.dumps(found) == value:
                return found
        return value

    read = list(map(unspelt, values))
    return read if read != values and inferred_array(read).type == pa.string() else values


def _typed(column: pa.ChunkedArray, name: str, path: Path) -> pa.ChunkedArray:
    if name not in TYPES and column.type in SCALAR_TYPES.values():
        return column
    wanted = TYPES.get(name, pa.string())
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), wanted)])
    try:
        if pa.types.is_nested(wanted) and column.type in (pa.string(), pa.large_string()):
            # An axis of this name made it text.
            values = [text and json.loads(text) for text in column.to_pylist()]
            return pa.chunked_array([typed_column(name, values)])
        if pa.types.is_map(wanted) and not pa.types.is_map(column.type):
            # pandas writes a map back as a list of pairs.
            return pa.chunked_array([typed_column(name, column.to_pylist())])
        return without_nan(column).cast(wanted)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(f"{path}: column {name} is {column.type}, not {wanted}") from error
