"""`sweep collate`: run folders, JSONL or Parquet to one file."""

import argparse
import sys
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sweep.cli import text
from sweep.cli.output import refusing_unwritable
from sweep.cli.selection import add_where, select
from sweep.control.finish import write_results
from sweep.core.errors import InputError
from sweep.core.home import expand_home
from sweep.core.run_folder import RunFolder
from sweep.results.axis_columns import with_axis_columns
from sweep.results.collate import collate
from sweep.results.displaced import keep_displaced
from sweep.results.export import write_csv, write_jsonl, write_parquet
from sweep.results.order import groups
from sweep.results.reading.sources import KINDS, find, only_run
from sweep.results.rows import status_counts

SUFFIXES = (".parquet", ".csv", ".jsonl")
_FORMATS = ".parquet, .csv or .jsonl"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=KINDS)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=f"a {_FORMATS} file (default: a single run's results.parquet, "
        "else a new collated.parquet here)",
    )
    add_where(parser)


def run(args: argparse.Namespace) -> int:
    output = expand_home(args.output) if args.output else _default_output(args.sources, args.where)
    _check(output, args.sources, args.where)
    if holder := _holder(output):
        with refusing_unwritable(output):
            table = write_results(holder)
    else:
        table = select(collate(args.sources), args.where)
        with refusing_unwritable(output):
            _write(table, output)
    counts = text.counts(status_counts(table))
    print(f"{output}: {text.plural(len(table), 'row')}{counts and f' ({counts})'}")
    return 0


def _write(table: pa.Table, output: Path) -> None:
    keep_displaced(output, table)
    if output.suffix.lower() == ".jsonl":
        write_jsonl(table, output)
        _note_shared_curves(table)
    else:
        write = write_csv if output.suffix.lower() == ".csv" else write_parquet
        write(with_axis_columns(table), output)


def _note_shared_curves(table: pa.Table) -> None:
    """nvSubquadratic's plotting script would silently join a mixer's curves into one."""
    drawn = table.select(["mixer", "seq_len", "data_dim"]).filter(pc.field("mixer").is_valid())
    if len(groups(drawn, ["mixer", "seq_len"])[0]) < len(drawn) or (
        len(drawn["data_dim"].unique()) > 1
    ):
        print(
            "Note: nvSubquadratic's plotting script takes one curve for each mixer, and these rows "
            "hold more. For that script, choose them with --where, as in --where data_dim=2",
            file=sys.stderr,
        )


def _default_output(sources: Sequence[str], conditions: Sequence[str]) -> Path:
    if not conditions and (folder := only_run(sources)):
        return folder.results_file
    names = (Path(f"collated{f'-{number}' if number > 1 else ''}.parquet") for number in count(1))
    return next(path for path in names if not path.exists())


def _holder(output: Path) -> RunFolder | None:
    """The run whose `results.parquet` is `output`, if there is one."""
    folder = only_run([output.parent])
    return folder if folder and output.name == folder.results_file.name else None


def _check(output: Path, sources: Sequence[str], conditions: Sequence[str]) -> None:
    if output.is_dir():
        raise InputError(f"-o {output}: is a folder. Name a {_FORMATS} file.")
    if output.suffix.lower() not in SUFFIXES:
        raise InputError(f"-o {output}: the name must end in {_FORMATS}")
    target, found = output.resolve(), {path.resolve() for path in find(sources)}
    if target in found and output.suffix.lower() != ".parquet":
        raise InputError(f"-o {output}: is also a source, and would be lost. Name another file.")
    if (holder := _holder(output)) and (conditions or found - {target, holder.root}):
        raise InputError(f"-o {output}: holds that run's rows and no others. Name another file.")
    for folder in filter(RunFolder.exists, map(RunFolder, target.parents)):
        if any(map(target.is_relative_to, (folder.rows, folder.state, folder.code))):
            raise InputError(f"-o {output}: lies among a run's own records. Name another file.")
