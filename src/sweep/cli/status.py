"""`sweep status`"""

import argparse
import json
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

from sweep.cli import text
from sweep.cli.run_list import RunList, describe_runs
from sweep.control.runs import run_folders_in
from sweep.control.status import RunStatus, run_status
from sweep.core.home import expand_home
from sweep.core.run_folder import RunFolder
from sweep.core.units import format_ms

WATCH_PAUSE_S = (2.0, 30.0)  # the first and the longest: squeue loads the controller


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, or a folder of runs")
    parser.add_argument("--watch", action="store_true", help="print each change until the end")
    parser.add_argument("--json", action="store_true", help="print JSON, one object a line")


def run(args: argparse.Namespace) -> int:
    path = expand_home(args.run)
    if not RunFolder(path).exists() and run_folders_in(path):
        return _show_runs(RunList(path), args)
    return _show_run(RunFolder.open(args.run), args)


def _show_run(folder: RunFolder, args: argparse.Namespace) -> int:
    shown = None
    for _ in _looks(args.watch):
        status = run_status(folder)
        if status != shown:
            gap = "" if shown is None else "\n"
            print(_as_json(status) if args.json else gap + _describe(status), flush=True)
            shown = status
        if status.jobs == []:
            if not folder.results_file.exists():
                _collate_here(folder)
            break
    return int(status.jobs is None)


def _show_runs(listing: RunList, args: argparse.Namespace) -> int:
    shown: list[RunStatus] = []
    for _ in _looks(args.watch):
        runs = listing.refresh()
        if changed := [run.status for run in runs if run.status not in shown]:
            table = ("\n" if shown else "") + describe_runs(runs)
            print("\n".join(map(_as_json, changed)) if args.json else table, flush=True)
        shown = [run.status for run in runs]
        if all(status.jobs == [] for status in shown):
            break
    return int(bool(listing.unreadable) or any(status.jobs is None for status in shown))


def _looks(watch: bool) -> Iterator[None]:
    """Yields once, or with `watch` for ever, with growing pauses."""
    pause, longest = WATCH_PAUSE_S
    yield
    while watch:
        time.sleep(pause)
        pause = min(1.2 * pause, longest)
        yield


def _as_json(status: RunStatus) -> str:
    return json.dumps(asdict(status))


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
