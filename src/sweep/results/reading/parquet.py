"""Reads a Parquet file of sweep's."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sweep.core.errors import InputError
from sweep.core.row import refuse_newer
from sweep.results.reading.conversion import OWN_KEYS, typed_column
from sweep.results.schema import SCALAR_TYPES, TYPES, without_nan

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
    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file).read()
    except pa.ArrowException as error:
        raise InputError(f"{path}: not a readable Parquet file ({error})") from error
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    if "schema" in columns:
        refuse_newer(pc.max(_typed(columns["schema"], "schema", path)).as_py(), path)
    for key in OWN_KEYS:
        if key not in columns or columns[key].null_count:
            raise InputError(f"{path}: not sweep's results: a row has no {key!r}")
    columns.pop("__index_level_0__", None)
    return pa.table({name: _typed(column, name, path) for name, column in columns.items()})


def _typed(column: pa.ChunkedArray, name: str, path: Path) -> pa.ChunkedArray:
    if name not in TYPES and column.type in SCALAR_TYPES.values():
        return column
    wanted = TYPES.get(name, pa.string())
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), wanted)])
    try:
        if pa.types.is_map(wanted) and not pa.types.is_map(column.type):
            # pandas writes a map back as a list of pairs.
            return pa.chunked_array([typed_column(name, column.to_pylist())])
        return without_nan(column).cast(wanted)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(f"{path}: column {name} is {column.type}, not {wanted}") from error
