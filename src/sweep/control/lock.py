"""The run's lock, held while a launch is made or cancelled, and while results are written."""

from collections.abc import Iterator
from contextlib import contextmanager

from sweep.core.errors import moved
from sweep.core.run_folder import RunFolder
from sweep.worker.file_lock import file_lock

WAIT_S = 300


@contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    try:
        run.state.mkdir(exist_ok=True)
    except FileNotFoundError as error:
        raise moved(run.root) from error
    with file_lock(run.state / "run.lock", WAIT_S):
        yield
