"""Keeps the compilers and the timings of a run's local workers apart, where no canary has built.

Both locks are `flock`s, which every local run has, and which end with their holders.
"""

import fcntl
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO

from sweep.core.device import Device
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.run_folder import RunFolder
from sweep.worker.child_process import PersistentChild
from sweep.worker.file_lock import POLL_S
from sweep.worker.interrupts import Interrupts
from sweep.worker.prebuild.launch import build_for_launch


@contextmanager
def after_building(
    run: RunFolder,
    plan: Plan,
    launch: Launch,
    child: PersistentChild,
    interrupts: Interrupts,
    cpus: Sequence[int],
) -> Iterator[None]:
    """The first worker of a launch builds for all, on all of their `cpus`, and the others wait.

    It compiles only once the workers of the run's earlier launches have ended.
    """
    timing = partial(_cores_lock, run, fcntl.LOCK_SH, interrupts)
    compiling = partial(_cores_lock, run, fcntl.LOCK_EX, interrupts)

    def open_device() -> Device:
        with timing():  # A child begins by timing the card.
            return child.open()

    with (run.launch_folder(launch.number) / "kernels.lock").open("a+") as building:
        if not _locks(building, fcntl.LOCK_EX):
            open_device()
            _await_lock(building, fcntl.LOCK_EX, interrupts)
        build_for_launch(run, plan, launch, open_device, interrupts, cpus, compiling)
    with timing():
        yield


@contextmanager
def _cores_lock(run: RunFolder, mode: int, interrupts: Interrupts) -> Iterator[None]:
    with (run.state / f"{socket.gethostname()}-cores.lock").open("a+") as file:
        _await_lock(file, mode, interrupts)
        yield


def _await_lock(file: IO[str], mode: int, interrupts: Interrupts) -> None:
    while not _locks(file, mode):
        interrupts.check()
        time.sleep(POLL_S)


def _locks(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
