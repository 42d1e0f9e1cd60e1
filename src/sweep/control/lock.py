"""The run's lock, held while its launches are decided on, submitted or cancelled."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from sweep.core.errors import SweepError, moved
from sweep.core.run_folder import RunFolder

WAIT_S = 300


@contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    try:
        run.state.mkdir(exist_ok=True)
    except FileNotFoundError as error:
        raise moved(run.root) from error
    try:
        held = FileLock(run.state / "run.lock").acquire(timeout=WAIT_S)
    except Timeout as error:
        raise SweepError(f"{run.root}: another sweep command has held it for {WAIT_S} s") from error
    with held:
        yield
