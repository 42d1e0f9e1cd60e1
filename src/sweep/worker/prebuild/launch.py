"""Builds the binaries of a whole launch: in its canary, or else in its first local worker."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext

from sweep.core.device import Device
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.run_folder import LatestRows, RunFolder
from sweep.worker.interrupts import Interrupts
from sweep.worker.prebuild.builder import Builder, to_be_measured, with_kernels
from sweep.worker.prebuild.progress import end_progress, progress_file, read_progress


def build_for_launch(
    run: RunFolder,
    plan: Plan,
    launch: Launch,
    open_device: Callable[[], Device],
    interrupts: Interrupts,
    cpus: Sequence[int] = (),
    while_compiling: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> None:
    """Unless that has been done. Without `cpus`, on this process's own."""
    file = progress_file(run, launch.number)
    if plan.device.kind != "cuda" or read_progress(file).is_over:
        return
    handed_out = {key for shard in launch.shards for key in shard.attempts}
    points = with_kernels([point for point in plan.points if point.id in handed_out])
    if not points:
        return
    with closing(Builder(interrupts)) as builder:
        builder.start()  # The two children import torch at the same time.
        card = open_device()  # On Slurm it may be another than the plan's.
        rows = LatestRows(run).refresh()
        points = to_be_measured(plan, points, card, launch.measure.budget_s, rows)
        binaries = builder.rehearse(plan, points, card)
        if binaries and builder.ask(plan.experiment, "lacks_any", binaries, card):
            with while_compiling():
                builder.ask(plan.experiment, "compile", binaries, card, cpus, file)
    end_progress(file)
