"""Writes a table as Parquet or CSV, whole or not at all."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from sweep.core.atomic import replacing

# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_BATCH_ROWS = 65536


def write_parquet(table: pa.Table, path: Path) -> None:
    # Measurements do not repeat, so looking them up in a dictionary would only cost time.
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    with replacing(path) as temporary, temporary.open("wb") as file:
        pq.write_table(table, file, row_group_size=2 * _BATCH_ROWS, use_dictionary=repeating)


def write_csv(table: pa.Table, path: Path) -> None:
    batches = table.to_batches(_BATCH_ROWS)
    rows = (row for batch in batches for row in zip(*map(_values, batch.columns), strict=True))
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        _write_rows(file, table.schema.names, rows)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    _write_rows(text, header, rows)
    return text.getvalue()


def _write_rows(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(file)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def _values(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in values]
    return values


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return value
