"""What ends a command with a message instead of a traceback."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class SweepError(Exception):
    """The input was sound, but the work could not be done."""

    exit_status = 1


class InputError(SweepError, ValueError):
    """Bad input. The message gives what was wrong, where, and what to do."""

    exit_status = 2


class Handover(Exception):
    """The command is for another copy of sweep to carry out: the one in the folder `code`."""

    def __init__(self, code: Path) -> None:
        super().__init__(code)
        self.code = code


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them if none is near."""
    names = sorted(set(known))
    nearest = get_close_matches(name.lower(), names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(names)}."


def moved(folder: Path) -> SweepError:
    return SweepError(
        f"{folder}: was moved or deleted during the run. If the run now lies elsewhere, its "
        "finished rows are there: go on with `sweep resume` and its new path."
    )


def describe_os_error(error: OSError) -> str:
    cause = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{cause}. The disk is full. Finished rows are kept: free some space, then resume."
    return cause
