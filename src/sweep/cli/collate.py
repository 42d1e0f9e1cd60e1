"""`sweep collate`: run folders, JSONL or Parquet to one file."""

import argparse
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from sweep.core.errors import InputError
from sweep.results.collate import load
from sweep.results.export import write_csv, write_parquet
from sweep.results.reading.sources import KINDS, find, only_run
from sweep.results.rows import status_counts

WRITERS = {".parquet": write_parquet, ".csv": write_csv}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=KINDS)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="a .parquet or .csv file (default: a single run's results.parquet, "
        "else a new collated.parquet here)",
    )


def run(args: argparse.Namespace) -> int:
    output = args.output.expanduser() if args.output else _default_output(args.sources)
    _check(output, args.sources)
    table = load(args.sources)
    WRITERS[output.suffix.lower()](table, output)
    counts = ", ".join(f"{number:,} {status}" for status, number in status_counts(table).items())
    print(f"{output}: {len(table):,} row{'s' * (len(table) != 1)}{counts and f' ({counts})'}")
    return 0


def _default_output(sources: Sequence[str]) -> Path:
    if folder := only_run(sources):
        return folder.results_file
    names = (Path(f"collated{f'-{number}' if number > 1 else ''}.parquet") for number in count(1))
    return next(path for path in names if not path.exists())


def _check(output: Path, sources: Sequence[str]) -> None:
    if output.is_dir():
        raise InputError(f"-o {output}: is a folder. Name a .parquet or .csv file.")
    if output.suffix.lower() not in WRITERS:
        raise InputError(f"-o {output}: the name must end in .parquet or .csv")
    found = {path.resolve() for path in find(sources)}
    if output.resolve() in found and output.suffix.lower() != ".parquet":
        raise InputError(f"-o {output}: is also a source, and would be lost. Name another file.")
    holder = only_run([output.parent])
    if (
        holder
        and output.resolve() == holder.results_file
        and found - {output.resolve()} - {holder.root}
    ):
        raise InputError(f"-o {output}: holds that run's rows and no others. Name another file.")
