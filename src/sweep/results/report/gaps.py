"""Says in a few words where a curve has no measurement, and why."""

from itertools import groupby

from sweep.core.status import Status
from sweep.core.units import format_size
from sweep.results.report.panels import Curve, length

MOST_STRETCHES = 3


def gaps(curve: Curve) -> str:
    """Such as `oom at 2M, skipped from 4M`. Empty if every point is `ok`."""
    stretches = [
        (status, [length(row) for row in rows])
        for status, rows in groupby(curve.rows, lambda row: row["status"])
    ]
    if len(stretches) == 1:
        return "" if stretches[0][0] == Status.OK else str(stretches[0][0])
    phrases = [
        _phrase(status, lengths, lengths[-1] == length(curve.rows[-1]))
        for status, lengths in stretches
        if status != Status.OK
    ]
    if len(phrases) > MOST_STRETCHES:
        phrases[MOST_STRETCHES - 1 : -1] = ["…"]
    return ", ".join(phrases)


def _phrase(status: str, lengths: list[int], to_the_end: bool) -> str:
    first, last = format_size(lengths[0]), format_size(lengths[-1])
    if len(lengths) == 1:
        return f"{status} at {first}"
    return f"{status} from {first}" if to_the_end else f"{status} at {first} to {last}"
