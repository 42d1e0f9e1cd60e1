"""`sweep status`"""

import argparse
import json
import shlex
import time
from contextlib import suppress
from dataclasses import asdict

from sweep.cli import text
from sweep.control.status import RunStatus, run_status
from sweep.core.run_folder import RunFolder
from sweep.core.units import format_ms

WATCH_PAUSE_S = (2.0, 30.0)  # the first and the longest: squeue loads the controller


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_argument("--watch", action="store_true", help="print each change until the end")
    parser.add_argument("--json", action="store_true", help="print JSON, one object a line")


def run(args: argparse.Namespace) -> int:
    folder = RunFolder.open(args.run)
    pause, longest = WATCH_PAUSE_S
    shown = None
    while True:
        status = run_status(folder)
        if status != shown:
            gap = "" if shown is None else "\n"
            print(json.dumps(asdict(status)) if args.json else gap + _describe(status), flush=True)
            shown = status
        if status.jobs == [] and not folder.results_file.exists():
            _collate_here(folder)
        if not args.watch or status.jobs == []:
            return 0 if status.jobs is not None else 1
        time.sleep(pause)
        pause = min(1.2 * pause, longest)


def _collate_here(folder: RunFolder) -> None:
    """Where no image could be had, a node of another architecture has no Python to do it with."""
    from sweep.control.finish import write_results

    with suppress(OSError):  # The run may be a colleague's, or its disk full.
        write_results(folder)


def _describe(status: RunStatus) -> str:
    total = text.plural(sum(status.counts.values()), "point")
    lines = [f"{status.experiment}, {status.run}", f"{total}: {text.counts(status.counts)}"]
    if status.jobs:
        jobs = [(job.id, job.role, job.state, job.reason or "") for job in status.jobs]
        lines.append(text.table([("job", "role", "state", "waits for"), *jobs], indent="  "))
    elif status.jobs is not None:
        lines.append("No job is queued or running.")
    if build := status.compiling:
        lines.append(f"Compiling kernels: {build.ended:,} of {build.total:,}")
    if status.estimated_s_left:
        lines.append(
            f"Estimated time left, queueing aside: {format_ms(1e3 * status.estimated_s_left)}"
        )
    lines += status.faults
    if status.unowned:
        lines.append(
            f"No job owns {text.plural(status.unowned, 'pending point')}. "
            f"Go on with: sweep resume {shlex.quote(status.run)}"
        )
    return "\n".join(lines)
