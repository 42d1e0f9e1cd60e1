"""Makes workers that share a device take turns, where no scheduler does."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sweep.worker.interrupts import Interrupts


@contextmanager
def device_lock(lock_file: Path | None, interrupts: Interrupts) -> Iterator[None]:
    if lock_file is None:
        yield
        return
    lock = FileLock(lock_file)
    while not lock.is_locked:
        interrupts.check()
        with suppress(Timeout):
            lock.acquire(timeout=0.2)
    try:
        yield
    finally:
        lock.release()
