"""Keeps a file of results that is about to be replaced by one without some of its rows."""

import logging
import shutil
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sweep.core.errors import InputError
from sweep.core.status import Status
from sweep.results.reading.imported import with_defaults
from sweep.results.reading.jsonl import read_jsonl
from sweep.results.reading.parquet import read_keys
from sweep.results.schema import TYPES

_POINT = ["run_id", "point_id"]
_KEYS = [*_POINT, "status", "attempt"]

log = logging.getLogger(__name__)


def keep_displaced(path: Path, table: pa.Table) -> None:
    """The copy's name ends in `.bak`, so that a search of its folder passes it over."""
    if not path.is_file() or (old := _keys_of(path)) is None:
        return
    both = _measured(old).join(_measured(table), _POINT, right_suffix="_now")
    now = pc.field("attempt_now")
    if lost := len(both.filter(now.is_null() | (now < pc.field("attempt")))):
        names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
        kept = shutil.copy2(path, next(name for name in names if not name.exists()))
        log.warning("%s: the new file lacks %d of its rows, so it is kept as %s", path, lost, kept)


def _measured(table: pa.Table) -> pa.Table:
    rows = table.select(_KEYS).filter(pc.field("status") != Status.PENDING.value)
    return rows.select(_POINT).append_column("attempt", rows["attempt"].fill_null(1))


def _keys_of(path: Path) -> pa.Table | None:
    """None for a file that is not one of results."""
    if path.suffix.lower() == ".jsonl":
        return with_defaults(read_jsonl(path).rows, path)
    try:
        if path.suffix.lower() == ".parquet":
            return read_keys(path)
        types = {name: TYPES[name] for name in _KEYS}
        return pa.csv.read_csv(
            path,
            parse_options=pa.csv.ParseOptions(newlines_in_values=True),
            convert_options=pa.csv.ConvertOptions(
                include_columns=_KEYS, include_missing_columns=True, column_types=types
            ),
        )
    except (InputError, pa.ArrowException):
        return None
