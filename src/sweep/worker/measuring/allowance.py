"""Turns a check's excesses into exceptions, before they cost the process and with it the time."""

import resource
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from sweep.worker.host_memory import available_bytes

# Of the host's free memory.
MEMORY_SHARE = 0.6


@contextmanager
def time_allowance(seconds: float) -> Iterator[None]:
    """Raises TimeoutError in the body. Only the main thread can be interrupted."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise TimeoutError(f"it took more than {seconds:.3g} s")

    handler = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


@contextmanager
def host_memory_allowance() -> Iterator[None]:
    """Makes the body's allocations fail while the host still has memory to spare."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    allowed = psutil.Process().memory_info().vms + int(MEMORY_SHARE * available_bytes())
    if soft == resource.RLIM_INFINITY or allowed < soft:
        resource.setrlimit(resource.RLIMIT_AS, (allowed, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
