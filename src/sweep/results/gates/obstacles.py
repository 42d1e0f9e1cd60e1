"""Finds why the device at hand can give a gate no rows. Only that excuses the whole gate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sweep.backends import NEEDS_GPU
from sweep.backends.shared.backend import NEEDS_CAPABILITY
from sweep.core.gate import Gate
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.results.rows import group_by


@dataclass(frozen=True)
class Obstacle:
    subject: str  # a series, a backend or a column
    need: str  # "needs an NVIDIA GPU"


def in_words(obstacles: Iterable[Obstacle | None]) -> str:
    by_need = group_by(dict.fromkeys(filter(None, obstacles)), lambda one: one.need)
    return "; ".join(
        f"{'each of ' * (len(some) > 1)}{', '.join(one.subject for one in some)} {need}"
        for need, some in by_need.items()
    )


def obstacle(gate: Gate, series: str, rows: Sequence[Row]) -> Obstacle | None:
    """Why the device can give the gate none of these rows."""
    if not rows:
        return None
    refused = all(row["status"] in (Status.UNSUPPORTED, Status.UNAVAILABLE) for row in rows)
    if refused and (need := _device_need(r for row in rows for r in row.get("rejected", ()))):
        return Obstacle(series, need)
    if gate.column.startswith("device_ms") and all(_timed_on_cpu(gate, row) for row in rows):
        return Obstacle(gate.column, NEEDS_GPU)
    return None


def _timed_on_cpu(gate: Gate, row: Row) -> bool:
    return gate.column not in row and str(row.get("device")).startswith("CPU")


def passed_over(gate: Gate, rows: Sequence[Row]) -> Obstacle | None:
    """A gate on one backend of a chain is as a gate on that backend's own series."""
    wanted = gate.where.get("backend", ())
    if not wanted or any(row.get("backend") in wanted for row in rows):
        return None
    need = _device_need(
        r for row in rows for r in row.get("rejected", ()) if r["backend"] in wanted
    )
    return Obstacle(", ".join(map(str, wanted)), need) if need else None


def _device_need(rejections: Iterable[Mapping[str, str | None]]) -> str | None:
    for rejection in rejections:
        reason = rejection["reason"] or ""
        if NEEDS_GPU in reason:
            return NEEDS_GPU
        if NEEDS_CAPABILITY in reason:
            return reason
    return None
