"""Tells how fast the host was during each sample, and keeps this thread on a fast core.

A host is slow in two ways. A core runs slowly, for seconds at a time, when its clock falls or its
other hardware thread is busy, which a probe shows. Or threads wait for a core, which Linux counts.
"""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

# A host or a core counts as slower than another from this factor on.
SLOWER = 1.2
PROBE_TRIES = 4  # The first finds cold caches, and any may be interrupted.
PROBE_NUMBERS = bytes(range(250)) * 2
SURVEY_EVERY_S = 0.1
MOST_CORES = 8
MOST_THREADS = 16
THREADS = Path("/proc/self/task")
WAKING_S = 1e-4  # the longest that a thread takes to wake on an idle core
MOST_CORE_WAIT = 0.99


@dataclass(frozen=True)
class Sample:
    ms: float  # of one call
    probe_ms: float
    core_wait: float | None  # None where the system keeps no count

    @property
    def on_a_core(self) -> float:
        return 1 - (self.core_wait or 0)


class Waits(NamedTuple):
    """Of one thread, for a core."""

    seconds: float
    times: int


@dataclass(frozen=True)
class Usage:
    """Of one sample, in seconds."""

    wall: float
    own: float  # for which this thread ran
    others: float  # and the process's other threads together
    waits: Sequence[Waits]

    def core_wait(self) -> float | None:
        """The share of the time lost to waiting. Sleeping, or waiting for a GPU, counts as work."""
        if not self.waits:
            return None
        waited = sum(thread.seconds for thread in self.waits)
        of_all = waited / max(self.own + self.others + waited, self.wall)
        # Among many threads, one that is kept from its core holds up the rest.
        of_one = max(thread.seconds - WAKING_S * thread.times for thread in self.waits) / self.wall
        return min(max(of_all, of_one), MOST_CORE_WAIT)

    def probe_ms(self, here: float, slowest: float) -> float:
        """Other threads may have met the slowest core, so that counts by their part of the work."""
        part = min(self.others / self.own, 1) if self.own > 0 and self.others > 0 else 0
        return here + part * max(slowest - here, 0)


def probe_ms() -> float:
    """Rows of different releases are compared by this loop, so it must never change.

    It calls nothing of torch, or a slower torch would pass for a slower host.
    """
    times = []
    for _ in range(PROBE_TRIES):
        began = time.perf_counter()
        for number in PROBE_NUMBERS:
            abs(number & 7).bit_length()
        times.append(time.perf_counter() - began)
    return 1e3 * min(times)


def leave_slow_core(probe: Callable[[], float] = probe_ms) -> list[float]:
    """Returns the probe's time on each core that it tried. The thread stays free to move."""
    allowed, here = os.sched_getaffinity(0), psutil.Process().cpu_num()
    nearest = sorted(allowed, key=lambda core: abs(core - here))[:MOST_CORES]
    times = {}
    try:
        for core in nearest:
            os.sched_setaffinity(0, {core})
            times[core] = probe()
        fast = (core for core in nearest if times[core] <= SLOWER * min(times.values()))
        os.sched_setaffinity(0, {next(fast)})
    finally:
        os.sched_setaffinity(0, allowed)
    return list(times.values())


class Host:
    """Call `begin` before a sample and `end` after it."""

    def __init__(self) -> None:
        self._counters: list[int] = []
        self._surveyed_at = -math.inf
        self._slowest = 0.0

    def begin(self) -> None:
        if time.perf_counter() - self._surveyed_at >= SURVEY_EVERY_S:
            self._survey()
        self._clocks = _clocks()
        self._waits = [_read(counter)[1] for counter in self._counters]

    def end(self, ms: float) -> Sample:
        later = (_read(counter)[1] for counter in self._counters)
        waits = [
            Waits(now.seconds - then.seconds, now.times - then.times)
            for now, then in zip(later, self._waits, strict=True)
            if now.times
        ]
        wall, own, process = (now - then for now, then in zip(_clocks(), self._clocks, strict=True))
        usage = Usage(wall, own, process - own, waits)
        return Sample(ms, usage.probe_ms(probe_ms(), self._slowest), usage.core_wait())

    def close(self) -> None:
        while self._counters:
            os.close(self._counters.pop())

    def _survey(self) -> None:
        """The busiest threads' files stay open: opening them would take longer than a sample."""
        self.close()
        with suppress(OSError):
            for thread in THREADS.iterdir():
                with suppress(OSError):  # It may have ended.
                    self._counters.append(os.open(thread / "schedstat", os.O_RDONLY))
        self._counters.sort(key=_read, reverse=True)
        while len(self._counters) > MOST_THREADS:
            os.close(self._counters.pop())
        with suppress(OSError, psutil.Error):  # A sandbox may refuse the move.
            self._slowest = max(leave_slow_core())
        self._surveyed_at = time.perf_counter()


def _clocks() -> tuple[float, float, float]:
    return time.perf_counter(), time.thread_time(), time.process_time()


def _read(counter: int) -> tuple[float, Waits]:
    """The seconds that a thread has run, and its waits. Zeros if it has ended or is not counted."""
    try:
        ran, waited, times = map(int, os.pread(counter, 80, 0).split())
    except (OSError, ValueError):
        return 0.0, Waits(0.0, 0)
    return ran / 1e9, Waits(waited / 1e9, times)
