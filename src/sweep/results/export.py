"""Writes a table as Parquet, CSV or JSON Lines, whole or not at all."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sweep.core.atomic import replacing
from sweep.core.jsonl import write_records
from sweep.core.module_axes import MODULE_AXES
from sweep.core.row import Row
from sweep.results.rows import as_dicts, module_axes
from sweep.results.schema import as_text

# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_START = r"^([=+\-@\t\r])"
_BATCH_ROWS = 2**17
_BATCH_RECORDS = 2**13


def write_parquet(table: pa.Table, path: Path) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        pq.write_table(table, file, row_group_size=_BATCH_ROWS)


def write_csv(table: pa.Table, path: Path) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        _write_csv(table, file)


def write_jsonl(table: pa.Table, path: Path) -> None:
    """nvSubquadratic's plotting script needs the key `mixer`, but fails on a null `detail`."""
    write_records(({"mixer": None} | record for record in as_records(table)), path)


def as_records(table: pa.Table) -> Iterator[Row]:
    """The rows of `collate` as a worker writes them, but with no key for what is null."""
    maps = [field.name for field in table.schema if pa.types.is_map(field.type)]
    times = [field.name for field in table.schema if pa.types.is_timestamp(field.type)]
    for start in range(0, len(table), _BATCH_RECORDS):
        for row in as_dicts(table.slice(start, _BATCH_RECORDS), table.schema.names):
            row |= {name: dict(row[name]) for name in maps if name in row}
            row |= {name: row[name].isoformat() for name in times if name in row}
            yield row | {k: v for k, v in module_axes(row).items() if k != MODULE_AXES}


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
