"""Runs a bench's check, and gives the row's status and its accuracy columns."""

import traceback
from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

from sweep.core.row import ACCURACY, Row
from sweep.core.status import Status
from sweep.worker.measuring import warnings
from sweep.worker.measuring.accuracy import judge
from sweep.worker.measuring.allowance import host_memory_allowance, time_allowance
from sweep.worker.measuring.clock import synchronize
from sweep.worker.measuring.warnings import RowWarning
from sweep.workloads.bench import Bench, Omission


def check(
    bench: Bench, results: Sequence[Tensor], may_call: bool, device: torch.device, limit_s: float
) -> tuple[Row, list[RowWarning]]:
    """Stops at the first mismatch. A check that breaks off keeps what it has found so far."""
    row: Row = dict.fromkeys(ACCURACY) | {"status": Status.OK.value, "detail": None}
    row["checked"] = "none"
    found = []
    # CUDA reserves address space far beyond its memory, and raises by itself when that runs out.
    memory = host_memory_allowance() if device.type == "cpu" else nullcontext()
    try:
        with torch.no_grad(), time_allowance(limit_s), memory:
            for step in bench.check(results, may_call):
                if isinstance(step, Omission):
                    found.append(warnings.unchecked(step.subject, step.reason))
                    continue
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
