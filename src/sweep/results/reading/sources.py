"""Finds and reads what `load` is given: run folders, folders of them, JSONL and Parquet."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from sweep.core.errors import InputError
from sweep.core.home import expand_home
from sweep.core.run_folder import RunFolder
from sweep.results.reading.imported import with_defaults
from sweep.results.reading.jsonl import read_jsonl, report_faults
from sweep.results.reading.parquet import is_parquet, read_parquet
from sweep.results.reading.planned import against_plan
from sweep.results.reading.stranded import only_in_results
from sweep.results.schema import combine

Source = str | os.PathLike[str]

KINDS = "a run folder, a folder of runs, or a .jsonl or .parquet file"

log = logging.getLogger(__name__)


class NoRowsError(InputError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"{fault}, and no other line is a row. Give {KINDS}.")
        self.fault = fault


def find(sources: Iterable[Source]) -> list[Path]:
    """The run folders and files that the sources stand for, each once."""
    found: dict[Path, Path] = {}
    for source in sources:
        path = expand_home(source)
        if not path.exists():
            raise InputError(f"{source}: no such file or folder. Give {KINDS}.")
        inside = list(_search(path)) if path.is_dir() else [path]
        if not inside:
            raise InputError(
                f"{source}: holds no run (a folder with plan.json) and no .jsonl file. "
                "A .parquet file is read only if it is named itself."
            )
        found |= {item.resolve(): item for item in inside}
    return list(found.values())


def only_run(sources: Sequence[Source]) -> RunFolder | None:
    """The run, if the sources name one run folder and nothing else."""
    runs = {RunFolder(expand_home(source).resolve()) for source in sources}
    return runs.pop() if len(runs) == 1 and all(run.exists() for run in runs) else None


def read_all(sources: Iterable[Source]) -> dict[Path, pa.Table]:
    """A file without a row is refused only if it was named, or if there is nothing else."""
    sources = list(sources)
    named = {expand_home(source).resolve() for source in sources}
    tables, strangers = {}, []
    for path in find(sources):
        try:
            tables[path] = read(path)
        except NoRowsError as error:
            if path.resolve() in named:
                raise
            strangers.append(error)
    if strangers and not tables:
        raise strangers[0]
    for stranger in strangers:
        log.warning("%s, and no other line is a row; the file is left out", stranger.fault)
    return tables


def is_whole(path: Path) -> bool:
    """Whether it holds runs as they stood at one moment. A JSONL file may be one worker's share."""
    return path.is_dir() or is_parquet(path)


def read(path: Path) -> pa.Table:
    """Every row of one of `find`'s paths, old attempts included."""
    if path.is_dir():
        return against_plan(RunFolder(path), _read_rows)
    if is_parquet(path):
        return read_parquet(path)
    if path.suffix.lower() == ".csv":
        raise InputError(f"{path}: a CSV has lost its types and is not read back. Give {KINDS}.")
    contents = read_jsonl(path)
    if contents.faults and not len(contents.rows):
        raise NoRowsError(contents.faults[0])
    if not len(contents.rows):
        log.warning("%s: is empty", path)
    report_faults(path, contents.faults)
    return with_defaults(contents.rows, path)


def _search(folder: Path) -> Iterator[Path]:
    """Does not look inside a run, so its `reruns/` stay apart from it."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        path = Path(parent)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if path.resolve() in seen:
            folders.clear()
        elif RunFolder(path).exists():
            folders.clear()
            yield path
        elif (run := RunFolder(path)).has_lost_its_plan():
            folders.clear()
            yield from filter(Path.exists, [*_row_files(run), run.results_file])
        else:
            yield from (path / name for name in sorted(files) if _is_jsonl(name))
        seen.add(path.resolve())


def _is_jsonl(name: str) -> bool:
    # A copy made on macOS leaves a `._NAME` beside each file.
    return name.lower().endswith(".jsonl") and not name.startswith(".")


def _row_files(run: RunFolder) -> list[Path]:
    return [path for path in sorted(run.rows.glob("*")) if _is_jsonl(path.name)]


def _read_rows(run: RunFolder) -> pa.Table:
    tables = []
    for path in _row_files(run):
        contents = read_jsonl(path)
        report_faults(path, contents.faults)
        tables.append(with_defaults(contents.rows, path))
    rows = combine(tables)
    return combine([rows, only_in_results(run, rows["point_id"], rows["attempt"])])
