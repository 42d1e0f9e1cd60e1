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

_POINT = ["run_id", "point_id"]
_KEYS = [*_POINT, "status"]

log = logging.getLogger(__name__)


def keep_displaced(path: Path, table: pa.Table) -> None:
    """The copy's name ends in `.bak`, so that a search of its folder passes it over."""
    if not path.is_file() or (old := _keys_of(path)) is None:
        return
    if lost := len(_measured(old).join(_measured(table), _POINT, join_type="left anti")):
        names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
        kept = shutil.copy2(path, next(name for name in names if not name.exists()))
        log.warning("%s: the new file lacks %d of its rows, so it is kept as %s", path, lost, kept)


def _measured(table: pa.Table) -> pa.Table:
    return table.select(_KEYS).filter(pc.field("status") != Status.PENDING.value).select(_POINT)


def _keys_of(path: Path) -> pa.Table | None:
    """None for a file that is not one of results."""
    if path.suffix.lower() == ".jsonl":
        return with_defaults(read_jsonl(path).rows, path)
    try:
        if path.suffix.lower() == ".parquet":
            return read_keys(path)
        as_text = dict.fromkeys(_KEYS, pa.string())
        return pa.csv.read_csv(
            path,
            parse_options=pa.csv.ParseOptions(newlines_in_values=True),
            convert_options=pa.csv.ConvertOptions(include_columns=_KEYS, column_types=as_text),
        )
    except (InputError, pa.ArrowException):
        return None
