"""`sweep report`: a page with figures and tables."""

import argparse
from pathlib import Path

from sweep.cli.output import naming_the_way_out
from sweep.cli.selection import add_options, select
from sweep.core.errors import InputError
from sweep.results.collate import collate
from sweep.results.gates import evaluate
from sweep.results.reading.sources import KINDS, only_run
from sweep.results.report import PAGE, is_report, write_report

DEFAULT_FOLDER = Path("report")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=KINDS)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="where to write (default: a single run's report/, else ./report)",
    )
    add_options(parser)


def run(args: argparse.Namespace) -> int:
    table = collate(args.sources)
    source = only_run(args.sources)
    plan = source.read_plan() if source else None
    folder = (
        args.output.expanduser() if args.output else source.report if source else DEFAULT_FOLDER
    )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Name a folder with -o.")
    if (folder / PAGE).exists() and not is_report(folder / PAGE):
        raise InputError(
            f"{folder / PAGE}: is not a report of sweep's. Name another folder with -o."
        )
    # A gate is about the whole run, whatever part of it is shown.
    verdicts = evaluate(plan.gates, table) if plan else []
    choice = f"(only {' and '.join(args.where)})" if args.where else ""
    with naming_the_way_out(folder):
        page = write_report(
            select(table, args.where),
            folder,
            metric=args.metric or (plan.metric if plan else "ms"),
            description=f"{plan.description if plan else ''} {choice}".strip(),
            verdicts=verdicts,
        )
    for verdict in verdicts:
        print(f"gate {verdict.name}: {verdict.outcome}: {verdict.message}")
    print(page)
    return 0
