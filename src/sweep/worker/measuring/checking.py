"""Runs a bench's check, and gives the row's status and its accuracy columns.

A check that takes too much time or memory raises, before it costs the process and the times.
"""

import resource
import signal
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import psutil
import torch
from torch import Tensor

from sweep.core.row import ACCURACY, Row
from sweep.core.status import Status
from sweep.worker.host_memory import available_bytes
from sweep.worker.measuring import warnings
from sweep.worker.measuring.accuracy import judge
from sweep.worker.measuring.clock import synchronize
from sweep.worker.measuring.warnings import RowWarning
from sweep.workloads.bench import Bench, Fault, Mixing, Omission

# Of the host's free memory.
MEMORY_SHARE = 0.6


def check(
    bench: Bench, results: Sequence[Tensor], may_call: bool, device: torch.device, limit_s: float
) -> tuple[Row, list[RowWarning]]:
    """Stops at the first mismatch. A check that breaks off keeps what it has found so far."""
    row: Row = dict.fromkeys(ACCURACY) | {"status": Status.OK.value, "detail": None}
    row["checked"] = "none"
    found = []
    # CUDA reserves address space far beyond its memory, and raises by itself when that runs out.
    memory = _host_memory_limit() if device.type == "cpu" else nullcontext()
    try:
        with torch.no_grad(), _time_limit(limit_s), memory:
            for step in bench.check(results, may_call):
                if isinstance(step, Omission):
                    found.append(warnings.unchecked(step.subject, step.reason))
                    continue
                if isinstance(step, Mixing):
                    found += warnings.of_mixing(step)
                    continue
                if isinstance(step, Fault):
                    row |= {"status": Status.MISMATCH.value, "detail": step.detail}
                    break
                verdict = judge(step)
                if row["checked"] == "none":
                    row |= verdict.figures
                    row["checked"] = "full" if step.positions is None else "sampled"
                if verdict.fault is not None:
                    row |= {"status": Status.MISMATCH.value, "detail": verdict.fault}
                    break
                if step.usual_limit is not None and verdict.worst_window > step.usual_limit:
                    found.append(
                        warnings.inexact(verdict.worst_window, step.usual_limit, step.limit)
                    )
    except Exception as error:
        traceback.print_exc()
        synchronize(device)  # A CUDA fault has spoilt the process, and is raised again here.
        subject = "the output" if row["checked"] == "none" else "all that follows the output"
        found.append(warnings.unchecked(subject, warnings.cause(error)))
    return row, found


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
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
def _host_memory_limit() -> Iterator[None]:
    """Makes the body's allocations fail while the host still has memory to spare."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    allowed = psutil.Process().memory_info().vms + int(MEMORY_SHARE * available_bytes())
    if soft == resource.RLIM_INFINITY or allowed < soft:
        resource.setrlimit(resource.RLIMIT_AS, (allowed, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
