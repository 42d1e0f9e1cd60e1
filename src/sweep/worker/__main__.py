"""A worker's entry point. Launchers start it; see `command.py`."""

import argparse
import socket
import sys
from contextlib import closing, suppress
from pathlib import Path

from sweep.core.errors import SweepError, describe_os_error
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.run_folder import RunFolder
from sweep.worker import preflight
from sweep.worker.child_process import PersistentChild
from sweep.worker.command import EXIT_UNFINISHED
from sweep.worker.device_lock import device_lock
from sweep.worker.interrupts import Interrupted, Interrupts
from sweep.worker.prebuild.launch import build_for_launch
from sweep.worker.prebuild.local_workers import after_building
from sweep.worker.prebuild.progress import end_progress, progress_file
from sweep.worker.supervisor import supervise


def main() -> int:
    interrupts = Interrupts()
    parser = argparse.ArgumentParser(prog="python -m sweep.worker")
    parser.add_argument("run", type=Path)
    parser.add_argument("launch", type=int)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--shard", type=int)
    task.add_argument("--canary", action="store_true")
    parser.add_argument("--device-lock", type=Path, help="a lock to hold while using the device")
    parser.add_argument(
        "--build-on", type=int, nargs="+", metavar="CPU", help="first build the launch's kernels"
    )
    args = parser.parse_args()
    run = RunFolder(args.run)
    try:
        with device_lock(args.device_lock, interrupts):
            _work(run, args.launch, args.shard, args.build_on, interrupts)
    except Interrupted:
        return EXIT_UNFINISHED
    except (SweepError, OSError) as error:
        cause = describe_os_error(error) if isinstance(error, OSError) else error
        who = "The canary" if args.canary else "A worker"
        message = f"{who} on {socket.gethostname()} stopped: {cause}"
        with suppress(OSError):  # The disk may be full.
            run.write_fault(args.launch, message)
        with suppress(OSError):
            print(message, file=sys.stderr, flush=True)
        return 1
    return 0


def _work(
    run: RunFolder, number: int, shard: int | None, cpus: list[int] | None, interrupts: Interrupts
) -> None:
    plan, launch = run.read_plan(), run.read_launch(number)
    with closing(PersistentChild(plan.device.kind, launch.measure, interrupts)) as child:
        if shard is None:
            _be_canary(run, plan, launch, child, interrupts)
        elif cpus is None:  # The canary has built the kernels.
            supervise(run, plan, launch, shard, child)
        else:
            with after_building(run, plan, launch, child, interrupts, cpus):
                supervise(run, plan, launch, shard, child)


def _be_canary(
    run: RunFolder, plan: Plan, launch: Launch, child: PersistentChild, interrupts: Interrupts
) -> None:
    preflight.check_kernels(plan, child)
    preflight.check_required(plan, child)
    preflight.check_modules(plan, child)
    try:
        build_for_launch(run, plan, launch, child.open, interrupts)
    except Interrupted as interruption:
        if not interruption.at_time_limit:
            raise
        print("The time limit is near. The other kernels are built on first use.", flush=True)
        end_progress(progress_file(run, launch.number))


sys.exit(main())
