"""Dispatches on the first argument, importing only the command that was named."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from sweep.core.errors import Handover, InputError, SweepError, describe_os_error, suggest
from sweep.core.gc_tuning import collect_rarely

COMMANDS = {
    "new": "write an experiment and a small layer to start from",
    "plan": "show each point's backend, time and memory; run nothing",
    "list": "show the experiments, workloads and clusters, or one in full",
    "status": "show a run's counts, jobs and time left, or the runs in a folder",
    "resume": "measure what a run still lacks, with its frozen code",
    "cancel": "end a run's jobs and keep its rows",
    "collate": "join runs and result files into one Parquet, CSV or JSONL file",
    "report": "write index.html, figures, and tables in Markdown and LaTeX",
    "compare": "say point by point whether B is faster or slower than A",
    "rerun": "measure one point again and print its row",
    "image": "build the container image on a compute node",
    "doctor": "check this host and the cluster's settings",
}
START = "run an experiment here, or submit it to Slurm"
EXIT_INTERRUPTED = 130

# `python -m sweep` from the folder that is its first argument. Jobs would inherit a PYTHONPATH.
_RUN_FROM_FOLDER = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
    "runpy.run_module('sweep', run_name='__main__')"
)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        collect_rarely()
        arguments = sys.argv[1:]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper) and (
        sys.stdout.errors == "strict" or sys.stdout.encoding == "ascii"
    ):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that the locale lacks
    try:
        status = _dispatch(list(arguments))
        sys.stdout.flush()
        return status
    except Handover as handover:
        _hand_over(handover.code, arguments)
    except SweepError as error:
        print(f"sweep: {error}", file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:  # as in `sweep plan ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        print(f"sweep: {describe_os_error(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


def _dispatch(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_usage(), file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else InputError.exit_status
    first = arguments[0]
    if first in COMMANDS:
        name, arguments = first, arguments[1:]
        parser = argparse.ArgumentParser(f"sweep {name}", description=COMMANDS[name])
    elif "=" in first or first.startswith(("-", "~", "+")):
        name, parser = "start", argparse.ArgumentParser("sweep", description=START)
    else:
        raise InputError(
            f"no command {first!r}. {suggest(first, COMMANDS)} "
            "Running an experiment takes none: sweep +experiment=NAME"
        )
    command = import_module(f"sweep.cli.{name}")
    command.add_arguments(parser)
    status: int = command.run(parser.parse_intermixed_args(arguments))
    return status


def _hand_over(code: Path, arguments: Sequence[str]) -> NoReturn:
    """Replaces this process, so that signals, output and the exit status need no passing on.

    Only the command line and the run folder pass between the versions. Nothing is pickled.
    """
    sys.stdout.flush()
    print(
        f"The run was started with another version of sweep. Its copy in {code} carries out this "
        "command, and knows only that version's flags.",
        file=sys.stderr,
        flush=True,
    )
    os.execv(sys.executable, [sys.executable, "-P", "-c", _RUN_FROM_FOLDER, str(code), *arguments])


def _usage() -> str:
    commands = "\n".join(f"  {name:<9}{summary}" for name, summary in COMMANDS.items())
    return (
        f"usage: sweep +experiment=NAME [KEY=VALUE ...]\n         {START}\n"
        "       sweep COMMAND ...\n         see `sweep COMMAND --help`\n\n"
        f"commands:\n{commands}\n\n"
        "example: sweep +experiment=reach_hidden8 params.hidden_dim=8,64 max_seq_len=1M"
    )
