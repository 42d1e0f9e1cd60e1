"""Runs the builds of many binaries side by side."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import psutil

from sweep.core.device import GIB
from sweep.ops.loading.library import Library

BUILD_BYTES = 2 * GIB  # allowed for the compilers of one binary

T = TypeVar("T")


@contextmanager
def side_by_side(
    build: Callable[[Library], T], libraries: Sequence[Library], free_bytes: int | None = None
) -> Iterator[list[Future[T]]]:
    """A future for each library. Leaving drops those that have not begun.

    Each core gets one build, as far as `free_bytes` go, or else the host's free memory.
    """
    room = psutil.virtual_memory().available if free_bytes is None else free_bytes
    pool = ThreadPoolExecutor(max(min(len(os.sched_getaffinity(0)), room // BUILD_BYTES), 1))
    try:
        yield [pool.submit(build, library) for library in libraries]
    finally:
        pool.shutdown(cancel_futures=True)
