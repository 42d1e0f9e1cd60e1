"""What must hold on a node before anything is timed. Each fault raises a SweepError."""

from collections.abc import Iterable
from contextlib import suppress

from sweep.backends import FAMILIES, candidates
from sweep.core.device import Device
from sweep.core.errors import SweepError
from sweep.core.plan import Plan
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.worker.child_process import Died, Failed, PersistentChild


def check_required(plan: Plan, child: PersistentChild) -> None:
    for workload in sorted({point.workload for point in plan.points}):
        for name in FAMILIES[workload].names:
            if name in plan.require and (failure := _load(child, workload, name)):
                raise SweepError(f"require: the backend {name} does not load: {failure}")


def check_kernels(plan: Plan, child: PersistentChild) -> None:
    """A node without a compiler is no fault: its rows say that they fell back, and why."""
    if not child.ask("can_build"):
        return
    for workload, requested in sorted({(p.workload, p.requested) for p in plan.points}):
        for backend in candidates(workload, requested, plan.chains):
            if backend.library and (failure := _load(child, workload, backend.name)):
                raise SweepError(f"the kernels of {backend.name} do not build: {failure}")


def check_modules(plan: Plan, child: PersistentChild) -> None:
    """A module that builds at none of its settings would waste its jobs.

    One that builds at some is left to its rows. So is one that runs out of memory or time, or ends
    the process, at any: its other settings are then untried.
    """
    by_series: dict[str, dict[str, Point]] = {}
    for point in sorted(plan.points, key=lambda point: point.seq_len):
        if point.module is not None:
            shortest = by_series.setdefault(point.series, {})
            shortest.setdefault(repr((point.module, point.reference)), point)
    for series, shortest in by_series.items():
        try:
            with suppress(Died):
                child.ask("build_any", list(shortest.values()))
        except Failed as error:
            if error.outcome["status"] == Status.ERROR:
                raise SweepError(
                    f"workloads.{series} does not build: {error}. "
                    "A run's code is frozen, so after an edit start a new run."
                ) from error


def check_same_device(device: Device, earlier: Iterable[Row]) -> None:
    """The login side knows only the card that the settings state; here we see the real one."""
    models = {row["device"] for row in earlier if row.get("ms") is not None}
    if models and device.name not in models:
        raise SweepError(
            f"this node has a {device.name}, but the run's earlier times are of a "
            f"{' and a '.join(sorted(models))}. Use the same partition, or a new output."
        )


def _load(child: PersistentChild, workload: str, name: str) -> str | None:
    try:
        failure: str | None = child.ask("load", workload, name)
    except Failed as error:
        return str(error)
    except Died as error:
        return f"the process that loaded it {error}"
    return failure
