"""Reads a JSON Lines file of rows, keeping all but its damaged lines.

Arrow parses a block many times faster than Python, but gives up at the first oddity and cannot
say where it was. So each block goes to Arrow first, and line by line only if Arrow declines it.

A BOM, CRLF, UTF-16, blank lines and NUL bytes make no difference, nor does 16.0 for 16. NaN,
infinity and a missing key are null. An unknown key becomes a column.
"""

import codecs
import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from sweep.core.jsonl import parse_line
from sweep.core.row import COLUMNS, SCHEMA, Kind, refuse_newer
from sweep.results.axis_columns import lacking_axes, without_axis_columns
from sweep.results.reading.conversion import IMPORTED_KEYS, OWN_KEYS, STATUSES, to_table, typed_row
from sweep.results.schema import SCALAR_TYPES, TYPES, combine, without_nan

BLOCK_BYTES = 8 * 2**20
MOST_FAULTS_LISTED = 20

# Arrow reads no maps from JSON: it infers a struct, which is then converted.
_MAPS = [name for name, kind in COLUMNS.items() if kind is Kind.TEXT_MAP]
_PARSE = pa.json.ParseOptions(pa.schema(item for item in TYPES.items() if item[0] not in _MAPS))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contents:
    rows: pa.Table
    faults: list[str]  # one for each line that was left out, with its file and number


def read_jsonl(path: Path) -> Contents:
    tables, faults = [], []
    first_line = 1
    for block in _blocks(path):
        if (table := _parse_block(block)) is None:
            contents = _parse_lines(block, path, first_line)
            table = contents.rows
            faults += contents.faults
        tables.append(table)
        first_line += block.count(b"\n")
    return Contents(combine(tables), faults)


def report_faults(path: Path, faults: list[str]) -> None:
    for fault in faults[:MOST_FAULTS_LISTED]:
        log.warning("%s; the line is left out", fault)
    if len(faults) > MOST_FAULTS_LISTED:
        log.warning("%s: %d more damaged lines", path, len(faults) - MOST_FAULTS_LISTED)


def _blocks(path: Path) -> Iterator[bytes]:
    """Whole lines in UTF-8."""
    with path.open("rb") as file:
        block = file.read(BLOCK_BYTES)
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's `>`
            yield (block + file.read()).decode("utf-16", "replace").encode()
            return
        while block:
            yield block + file.readline()
            block = file.read(BLOCK_BYTES)


def _parse_block(block: bytes) -> pa.Table | None:
    """None unless every line is a sound row."""
    if not block.startswith(b"{"):
        return None
    # Arrow's threads can abort the process if they let go of Python's bytes while it exits.
    copy = pa.BufferOutputStream()
    copy.write(block)
    try:
        table = pa.json.read_json(pa.BufferReader(copy.getvalue()), parse_options=_PARSE)
        block.decode()  # Arrow does not check that its text is UTF-8.
    except (pa.ArrowException, ValueError):
        return None
    if not _is_sound(table):
        return None
    table = without_axis_columns(table)
    columns = {}
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if column.null_count == len(table):
            continue
        if name in _MAPS and _is_struct_of_text(column.type):
            columns[name] = _struct_to_map(column.combine_chunks())
        elif name in _MAPS or (name not in TYPES and column.type not in SCALAR_TYPES.values()):
            return None
        else:
            columns[name] = without_nan(column)
    return pa.table(columns)


def _is_sound(table: pa.Table) -> bool:
    imported = table["point_id"].null_count == table["schema"].null_count == len(table)
    return (
        all(table[key].null_count == 0 for key in (IMPORTED_KEYS if imported else OWN_KEYS))
        and set(pc.unique(table["status"]).to_pylist()) <= STATUSES
        and (pc.max(table["schema"]).as_py() or SCHEMA) <= SCHEMA
        and not pc.any(lacking_axes(table)).as_py()
    )


def _is_struct_of_text(type_: pa.DataType) -> bool:
    return pa.types.is_struct(type_) and all(f.type in (pa.string(), pa.null()) for f in type_)


def _struct_to_map(structs: pa.StructArray) -> pa.MapArray:
    names = sorted(field.name for field in structs.type)
    fields = [pc.struct_field(structs, [name]).cast(pa.string()) for name in names]
    values = pa.chunked_array(fields, pa.string()).combine_chunks()
    filled = np.asarray(values.is_valid()).reshape(len(names), len(structs)).T
    row, field = np.nonzero(filled)
    offsets = np.append(0, filled.sum(axis=1).cumsum())
    return pa.MapArray.from_arrays(
        pa.array(offsets, pa.int32(), mask=np.append(structs.is_null(), False)),
        pa.array(names, pa.string()).take(field),
        values.take(field * len(structs) + row),
    )


def _parse_lines(block: bytes, path: Path, first_line: int) -> Contents:
    rows, faults = [], []
    for number, line in enumerate(block.splitlines(), first_line):
        schema = None
        try:
            if (record := parse_line(line)) is not None:
                schema = record.get("schema")
                rows.append(typed_row(record))
        except json.JSONDecodeError as error:
            cause = f"not JSON, or cut short (column {error.colno})"
            if line.strip() == b"[":
                cause = "a JSON array, not one object on each line (jq -c '.[]' converts it)"
            faults.append(f"{path}:{number}: {cause}")
        except (ValueError, RecursionError) as error:
            faults.append(f"{path}:{number}: {error}")
        # A newer row may well look damaged to this release.
        if isinstance(schema, int | float):
            refuse_newer(schema, f"{path}:{number}")
    return Contents(to_table(rows), faults)
