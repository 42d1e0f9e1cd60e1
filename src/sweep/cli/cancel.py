"""`sweep cancel`"""

import argparse

from sweep.cli import text
from sweep.control.finish import finish
from sweep.control.jobs import cancel
from sweep.core.run_folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")


def run(args: argparse.Namespace) -> int:
    folder = RunFolder.open(args.run)
    jobs = cancel(folder)
    print(f"Ended {text.plural(len(jobs), 'job')}." if jobs else "No job was queued or running.")
    finish(folder)
    print(f"Results: {folder.results_file}")
    return 0
