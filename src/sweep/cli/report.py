"""`sweep report`: a page with figures and tables."""

import argparse
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from sweep.cli.output import refusing_unwritable
from sweep.cli.selection import add_where, select
from sweep.core.errors import InputError, suggest
from sweep.core.home import expand_home
from sweep.core.run_folder import RunFolder
from sweep.core.status import Status
from sweep.planning.report import read_color, read_metric, read_size, read_x
from sweep.results.collate import collate_named
from sweep.results.gates import evaluate
from sweep.results.reading.sources import KINDS, find, only_run
from sweep.results.report import PAGE, Options, is_report, write_history, write_report
from sweep.results.report.x_axis import numeric_parameters
from sweep.results.rows import status_counts
from sweep.results.runs import runs_in
from sweep.results.series_order import stored_order

DEFAULT_FOLDER = Path("report")

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=KINDS)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="where to write (default: a single run's report/, else ./report)",
    )
    add_where(parser)
    axis = parser.add_mutually_exclusive_group()
    axis.add_argument(
        "--history",
        action="store_true",
        help="draw each point against the dates of its runs, and mark where it changed",
    )
    axis.add_argument(
        "--x",
        metavar="PARAMETER",
        help="a numeric parameter for the x axis (default: the run's own)",
    )
    parser.add_argument(
        "--metric",
        metavar="COLUMN",
        help="a numeric column for the y axis, such as device_ms (default: the run's own, else ms)",
    )
    parser.add_argument("--title", metavar="TEXT", help="the title of the page and the figures")
    parser.add_argument(
        "--size", metavar="WxH", help="each PDF's width and height in inches, such as 3.25x2"
    )
    parser.add_argument(
        "--colors",
        action="append",
        default=[],
        metavar="SERIES=COLOUR",
        help="a series' colour, such as ours=red; give it once for each series",
    )


def run(args: argparse.Namespace) -> int:
    table = collate_named(args.sources)
    # A history does not take the place of a run's own report.
    source = None if args.history else only_run(args.sources)
    ranks = {run_id: rank for rank, run_id in enumerate(runs_in(table))}
    plans = [RunFolder(path).read_plan() for path in find(args.sources) if path.is_dir()]
    plans.sort(key=lambda plan: ranks.get(plan.run_id, -1))
    plan = plans[0] if source else None
    shown = select(table, args.where)
    options = _with_flags(Options.of(plans), args, shown)
    options = replace(options, order=[*options.order, *stored_order(table)])
    folder = (
        expand_home(args.output) if args.output else source.report if source else DEFAULT_FOLDER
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
    write = write_history if args.history else partial(write_report, verdicts=verdicts)
    with refusing_unwritable(folder):
        page = write(
            shown,
            folder,
            options,
            description=f"{plan.description if plan else ''} {choice}".strip(),
            whole=table,
        )
    for verdict in verdicts:
        print(f"gate {verdict.name}: {verdict.outcome}: {verdict.message}")
    if Status.OK not in status_counts(shown):
        log.warning("No point is ok, so the report has no figure. Its page says why.")
    print(page)
    return 0


def _with_flags(options: Options, args: argparse.Namespace, table: pa.Table) -> Options:
    if args.history:  # A history shows the time, whatever a run's own figure shows.
        options = replace(options, x=None, metric=None)
    if args.title is not None:
        options = replace(options, title=args.title)
    if args.size is not None:
        options = replace(options, size=read_size("--size", args.size))
    options = replace(options, colors={**options.colors, **dict(_colors(args.colors, table))})
    if args.x is not None:
        options = replace(options, x=read_x("--x", args.x, numeric_parameters(table)))
    if args.metric is not None:
        numeric = [one.name for one in table.schema if one.type in (pa.int64(), pa.float64())]
        numeric += numeric_parameters(table)
        options = replace(options, metric=read_metric("--metric", args.metric, numeric))
    return options


def _colors(flags: Sequence[str], table: pa.Table) -> Iterator[tuple[str, str]]:
    known = table["series"].unique().drop_null().to_pylist()
    for flag in flags:
        series, equals, color = flag.rpartition("=")
        if not equals:
            raise InputError(f"--colors {flag}: expected SERIES=COLOUR, such as ours=red")
        if series not in known:
            raise InputError(f"--colors: no series {series!r}. {suggest(series, known)}")
        yield series, read_color(f"--colors {series}", color)
