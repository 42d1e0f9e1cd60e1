"""`sweep rerun`"""

import argparse
import json
import sys

from sweep.cli.waiting import await_end, stopped_short
from sweep.control.rerun import rerun
from sweep.core.run_folder import LatestRows, RunFolder
from sweep.core.status import FAILURES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_argument("point_id", metavar="POINT_ID", help="a point's id, or the start of it")
    parser.add_argument("--trace", action="store_true", help="also write a trace for Perfetto")
    parser.add_argument("--current", action="store_true", help="use today's code, not the run's")


def run(args: argparse.Namespace) -> int:
    """Standard output holds only the row, as one line of JSON."""
    started = rerun(RunFolder.open(args.run), args.point_id, trace=args.trace, current=args.current)
    print(f"Measuring it in {started.run.root}", file=sys.stderr)
    await_end(started, quiet=True)
    if stopped_short(started):
        return 1
    [(point_id, row)] = LatestRows(started.run).refresh().items()
    print(json.dumps(row))
    if args.trace:
        trace = started.run.trace_file(point_id)
        print(f"Trace: {trace}" if trace.exists() else "No trace: nothing ran.", file=sys.stderr)
    return int(row["status"] in FAILURES)
