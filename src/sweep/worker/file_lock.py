"""A lock between processes on any file system, which is never waited for without a limit."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from sweep.core.errors import SweepError
from sweep.core.flock import has_flock

POLL_S = 0.2


@contextmanager
def file_lock(
    path: Path, limit_s: float, while_waiting: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Without `flock` the lock is a marker file, which a killed holder can leave behind."""
    lock, advice = _lock_and_advice(path)
    deadline = time.monotonic() + limit_s
    while not lock.is_locked:
        while_waiting()
        if time.monotonic() > deadline:
            raise SweepError(
                f"{path}: another sweep process has held it for {limit_s:g} s.{advice}"
            )
        with suppress(Timeout):
            lock.acquire(timeout=POLL_S)
    try:
        yield
    finally:
        lock.release()


def _lock_and_advice(path: Path) -> tuple[BaseFileLock, str]:
    with suppress(OSError):  # A full disk may refuse the probe, and still let a run be cancelled.
        if not has_flock(path.parent):
            # Under a name of its own: a host that has `flock` leaves `path` in place.
            marker = path.with_suffix(".held")
            advice = f" The file system has no flock, so if that process is gone, delete {marker}"
            return SoftFileLock(marker), advice
    return FileLock(path), ""
