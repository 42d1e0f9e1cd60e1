"""Writes a table as Parquet or CSV, whole or not at all."""

import io
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sweep.core.atomic import replacing
from sweep.results.schema import as_text

# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_START = r"^([=+\-@\t\r])"
_BATCH_ROWS = 2**17


def write_parquet(table: pa.Table, path: Path) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        pq.write_table(table, file, row_group_size=_BATCH_ROWS)


def write_csv(table: pa.Table, path: Path) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        _write_csv(table, file)


def csv_bytes(table: pa.Table) -> bytes:
    buffer = io.BytesIO()
    _write_csv(table, buffer)
    return buffer.getvalue()


def _write_csv(table: pa.Table, file: BinaryIO) -> None:
    names = _cells(pa.chunked_array([table.schema.names])).to_pylist()
    for start in range(0, max(len(table), 1), _BATCH_ROWS):
        columns = [_cells(column) for column in table.slice(start, _BATCH_ROWS).columns]
        pa.csv.write_csv(
            pa.table(columns, names), file, pa.csv.WriteOptions(include_header=not start)
        )


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_string(column.type):
        return pc.replace_substring_regex(column, _FORMULA_START, r"'\1")
    return as_text(column) if pa.types.is_nested(column.type) else column
