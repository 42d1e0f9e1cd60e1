"""Decides from the rows so far whether a point is worth trying."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping

from sweep.backends.shared.costs import Estimate
from sweep.core.device import GIB, Device, card_like
from sweep.core.plan import Plan
from sweep.core.point import Point
from sweep.core.prediction import Measured, predict_ms, too_large, too_slow
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.worker import host_memory
from sweep.workloads import catalog
from sweep.workloads.catalog import SPECS

# The rest of the host's free memory is left for the check, and for the estimate's error.
HOST_SHARE = 0.5


class Outlook:
    def __init__(self, plan: Plan, device: Device, budget_s: float) -> None:
        self._device = device
        self._budget_s = budget_s
        self._curves: dict[object, list[Point]] = defaultdict(list)
        for point in sorted(plan.points, key=_size):
            self._curves[point.curve].append(point)

    def columns(self, point: Point, backend: str, rows: Mapping[str, Row]) -> Row:
        """The predictions, and the outcome `skipped` if they rule the point out."""
        estimate = self._estimate(point, backend)
        smaller = self._measured_before(point, rows)
        predicted = predict_ms(point.seq_len, estimate.ms if estimate else None, smaller)
        reason = too_large(estimate.mem_gb, self._room_gb()) if estimate else None
        if reason is None and predicted is not None:
            reason = too_slow(predicted, smaller[-1], self._budget_s)
        if predicted is None and estimate is not None:
            predicted = estimate.ms
        columns: Row = {
            "predicted_ms": predicted,
            "predicted_mem_gb": estimate.mem_gb if estimate else None,
        }
        return columns if reason is None else columns | {"status": Status.SKIPPED, "detail": reason}

    def _measured_before(self, point: Point, rows: Mapping[str, Row]) -> list[Measured]:
        """The two largest of the curve's smaller points that are `ok`, in ascending order."""
        curve = self._curves[point.curve]
        smaller = curve[: bisect_left(curve, _size(point), key=_size)]
        sound = [other for other in smaller if rows.get(other.id, {}).get("status") == Status.OK]
        measured = []
        for other in sound[-2:]:
            row = rows[other.id]
            estimate = self._estimate(other, row["backend"])
            measured.append(Measured(other.seq_len, row["ms"], estimate.ms if estimate else None))
        return measured

    def _estimate(self, point: Point, backend: str) -> Estimate | None:
        return catalog.estimate(point.workload, backend, point.params, card_like(self._device))

    def _room_gb(self) -> float:
        if self._device.kind == "cuda":
            return self._device.memory_gb
        return HOST_SHARE * host_memory.available_bytes() / GIB


def _size(point: Point) -> float:
    work = SPECS[point.workload].work
    return point.seq_len or (work(point.params).flops if work else 0)
