"""Predicts a point's time from smaller points of its curve, and says when not to try it."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sweep.backends.shared.costs import Estimate
from sweep.core.device import GIB, Device, card_like
from sweep.core.plan import LONGEST_WARM_UP_S, Plan
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.core.units import format_ms, format_size
from sweep.worker import host_memory
from sweep.worker.failure import ASKS_FOR_GPU
from sweep.workloads import catalog
from sweep.workloads.catalog import SPECS

# A shorter call is mostly overhead, and says little about the rate of the work.
LEAST_MEASURED_MS = 10.0
# Overhead alone can take tens of milliseconds, where the cost model sees next to no work.
LEAST_MODELLED_MS = 3.0
MOST_OVERHEAD_MS = 200.0
# The rest of the host's free memory is left for the check, and for the estimate's error.
HOST_SHARE = 0.5


@dataclass(frozen=True)
class Measured:
    seq_len: int  # zero for a workload without a length
    ms: float
    estimated_ms: float | None  # what the cost model said of it


def predict_ms(
    seq_len: int, estimated_ms: float | None, smaller: Sequence[Measured]
) -> float | None:
    """None where the measurements tell nothing. `smaller` is in ascending order of size."""
    if not smaller:
        return None
    last = smaller[-1]
    if estimated_ms is not None and last.estimated_ms is not None:
        correction = last.ms / last.estimated_ms
        is_work = last.ms >= LEAST_MEASURED_MS and last.estimated_ms >= LEAST_MODELLED_MS
        if not is_work and last.ms < MOST_OVERHEAD_MS:
            correction = min(correction, 1.0)
        return last.ms + correction * max(estimated_ms - last.estimated_ms, 0.0)
    if len(smaller) < 2 or last.ms < LEAST_MEASURED_MS:
        return None
    before = smaller[-2]
    exponent = math.log(last.ms / before.ms) / math.log(last.seq_len / before.seq_len)
    return last.ms * math.pow(seq_len / last.seq_len, min(max(exponent, 0.0), 2.0))


def too_slow(predicted_ms: float, last: Measured, budget_s: float) -> str | None:
    """Why the warm-up and one timed call cannot fit the budget, if they cannot."""
    call_s = predicted_ms / 1e3
    if call_s + (0.0 if call_s > LONGEST_WARM_UP_S else call_s) <= budget_s:
        return None
    calls = "it" if call_s > budget_s else "a warm-up and a timed call"
    place = f"{format_size(last.seq_len)} tokens" if last.seq_len else "a smaller point"
    return (
        f"predicted to take {format_ms(predicted_ms)} a call, from {format_ms(last.ms)} at "
        f"{place}; {calls} cannot fit measure.budget_s={budget_s:g}"
    )


def too_large(predicted_gb: float, room_gb: float) -> str | None:
    if predicted_gb <= room_gb:
        return None
    return f"predicted to need {predicted_gb:,.1f} GiB, and a point may use {room_gb:,.1f}"


class SkipPolicy:
    """Decides from the rows so far whether a point is worth trying."""

    def __init__(self, plan: Plan, device: Device, budget_s: float) -> None:
        self._device = device
        self._budget_s = budget_s
        self._curves: dict[object, list[Point]] = defaultdict(list)
        for point in sorted(plan.points, key=_size):
            self._curves[point.curve].append(point)

    def columns(self, point: Point, backend: str, rows: Mapping[str, Row]) -> Row:
        """The predictions, and an outcome if they or the smaller points rule the point out."""
        if any(_asked_for_gpu(rows.get(other.id, {})) for other in self._smaller(point)[:1]):
            return {
                "status": Status.UNSUPPORTED,
                "detail": f"{ASKS_FOR_GPU}, as a smaller point showed",
            }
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

    def _smaller(self, point: Point) -> list[Point]:
        curve = self._curves[point.curve]
        return curve[: bisect_left(curve, _size(point), key=_size)]

    def _measured_before(self, point: Point, rows: Mapping[str, Row]) -> list[Measured]:
        """An `ok` point of each of the curve's two largest smaller sizes, in ascending order."""
        smaller = self._smaller(point)
        sound = [other for other in smaller if rows.get(other.id, {}).get("status") == Status.OK]
        by_size = {_size(other): other for other in sound}  # 16x32 is as long as 32x16.
        measured = []
        for other in list(by_size.values())[-2:]:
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


def _asked_for_gpu(row: Row) -> bool:
    return str(row.get("detail")).startswith(ASKS_FOR_GPU)


def _size(point: Point) -> float:
    work = SPECS[point.workload].work
    return point.seq_len or (work(point.params).flops if work else 0)
