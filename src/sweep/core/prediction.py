"""Predicts a point's time from smaller points of its curve, and says when not to try it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sweep.core.plan import LONGEST_WARM_UP_S
from sweep.core.units import format_ms, format_size

# A shorter call is mostly overhead, and says little about the rate of the work.
TELLING_MS = 10.0
# Overhead alone can take tens of milliseconds, where the cost model sees next to no work.
LEAST_MODELLED_MS = 3.0
MOST_OVERHEAD_MS = 200.0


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
        is_work = last.ms >= TELLING_MS and last.estimated_ms >= LEAST_MODELLED_MS
        if not is_work and last.ms < MOST_OVERHEAD_MS:
            correction = min(correction, 1.0)
        return last.ms + correction * max(estimated_ms - last.estimated_ms, 0.0)
    if len(smaller) < 2 or last.ms < TELLING_MS:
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
