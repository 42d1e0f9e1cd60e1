"""Predicts a point's time from smaller points of its curve, and says when not to try it."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sweep.backends.shared.costs import Estimate, busy_ms
from sweep.core.device import GIB, Device, card_like
from sweep.core.plan import LONGEST_WARM_UP_S, SETUP_BUDGETS, Plan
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
# A set-up that is modelled as shorter is mostly building the layer and compiling.
LEAST_MODELLED_SETUP_MS = 100.0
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


def too_slow(predicted_ms: float, last: Measured | None, budget_s: float) -> str | None:
    """Why the warm-up and one timed call cannot fit the budget, if they cannot."""
    call_s = predicted_ms / 1e3
    if call_s + (0.0 if call_s > LONGEST_WARM_UP_S else call_s) <= budget_s:
        return None
    calls = "it" if call_s > budget_s else "a warm-up and a timed call"
    source = "its flops alone"
    if last is not None:
        place = f"{format_size(last.seq_len)} tokens" if last.seq_len else "a smaller point"
        source = f"{format_ms(last.ms)} at {place}"
    return (
        f"predicted to take {format_ms(predicted_ms)} a call, from {source}; "
        f"{calls} cannot fit measure.budget_s={budget_s:g}"
    )


def too_long_to_set_up(setup_ms: float, budget_s: float) -> str | None:
    if setup_ms <= 1e3 * SETUP_BUDGETS * budget_s:
        return None
    return (
        f"predicted to take {format_ms(setup_ms)} to read its context, which is more than "
        f"{SETUP_BUDGETS} times measure.budget_s={budget_s:g}"
    )


def too_large(predicted_gb: float, room_gb: float) -> str | None:
    if predicted_gb <= room_gb:
        return None
    return f"predicted to need {predicted_gb:,.1f} GiB, and a point may use {room_gb:,.1f} GiB"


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
        if reason is None and estimate is not None and len(self._curves[point.curve]) > 1:
            reason = too_long_to_set_up(self._setup_ms(point, estimate, rows), self._budget_s)
            if reason is None and predicted is None:
                reason = too_slow(self._arithmetic_ms(point), None, self._budget_s)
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

    def _setup_ms(self, point: Point, estimate: Estimate, rows: Mapping[str, Row]) -> float:
        """The estimate, corrected by the last smaller point that spent its set-up on a context."""
        for other in reversed(self._smaller(point) if estimate.setup_ms else []):
            row = rows.get(other.id, {})
            then = self._estimate(other, row["backend"]) if row.get("status") == Status.OK else None
            if then is not None and then.setup_ms >= LEAST_MODELLED_SETUP_MS:
                return 1e3 * float(row["setup_s"]) * estimate.setup_ms / then.setup_ms
        return estimate.setup_ms

    def _arithmetic_ms(self, point: Point) -> float:
        """At the card's nominal rate. Unlike an estimate, it does not overstate a GPU's time."""
        work = SPECS[point.workload].work
        return busy_ms(card_like(self._device), work(point.params).flops, 0) if work else 0.0

    def _room_gb(self) -> float:
        if self._device.kind == "cuda":
            return self._device.memory_gb
        return HOST_SHARE * host_memory.available_bytes() / GIB


def _asked_for_gpu(row: Row) -> bool:
    return str(row.get("detail")).startswith(ASKS_FOR_GPU)


def _size(point: Point) -> float:
    work = SPECS[point.workload].work
    return point.seq_len or (work(point.params).flops if work else 0)
