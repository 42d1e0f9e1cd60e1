"""Makes workers that share a device take turns, where no scheduler does."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from sweep.worker.file_lock import file_lock
from sweep.worker.interrupts import Interrupts

WAIT_S = 24 * 3600  # The holder keeps the device for its whole shard.


def device_lock(lock_file: Path | None, interrupts: Interrupts) -> AbstractContextManager[None]:
    return nullcontext() if lock_file is None else file_lock(lock_file, WAIT_S, interrupts.check)
