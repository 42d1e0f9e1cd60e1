"""`sweep resume`"""

import argparse

from sweep.cli.waiting import wait_and_summarise
from sweep.control.start import resume
from sweep.core.errors import InputError, suggest
from sweep.core.run_folder import RunFolder
from sweep.core.status import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_argument(
        "--retry",
        default="",
        metavar="STATUS,...",
        help="also measure these again, as in oom,error",
    )
    parser.add_argument("--wait", action="store_true", help="on Slurm, stay until the end")


def run(args: argparse.Namespace) -> int:
    retry = args.retry.lower().replace(",", " ").split()
    for name in retry:
        if name not in set(Status):
            raise InputError(f"--retry: no status {name!r}. {suggest(name, Status)}")
    return wait_and_summarise(resume(RunFolder.open(args.run), retry), wait=args.wait)
