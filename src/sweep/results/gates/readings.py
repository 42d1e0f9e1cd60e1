"""Reads from a series' rows the numbers that a gate's bounds apply to."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from sweep.core.gate import BEYOND_REACH, Gate
from sweep.core.point import Scalar, extents, format_extents
from sweep.core.row import COLUMNS, Row
from sweep.core.status import Status
from sweep.results.curves import curve_key, unstacked
from sweep.results.pairing import counterparts
from sweep.results.rows import group_by, length, module_axes

HIGHER_IS_BETTER = ("tflops", "gbps", "tokens_per_s", "roofline_fraction", "cosine")


@dataclass(frozen=True)
class Reading:
    row: Row
    value: float
    base: float | None = None  # the best of `relative_to`, or the value at half the length
    points: int = 1  # more for a geometric mean

    @property
    def bounded(self) -> float:
        """The number that the gate's bounds apply to."""
        if self.base is None:
            return self.value
        return self.value / self.base if self.base else math.inf if self.value else 1.0


@dataclass(frozen=True)
class Gap:
    """A point that cannot be judged."""

    row: Row
    cause: str
    excused: bool = False


def matches(gate: Gate, row: Row) -> bool:
    """A pending row may yet match in a column that only measuring fills."""
    pending = row["status"] == Status.PENDING
    known = {**row, **module_axes(row)}
    return all(
        _is_among(known, name, allowed) if name in known else pending and name in COLUMNS
        for name, allowed in gate.where.items()
    )


def _is_among(row: Row, name: str, allowed: Sequence[Scalar]) -> bool:
    """32x32 is the resolution 32 in 2D."""
    spelt = name == "resolution" and length(row) and format_extents(extents(row))
    return row[name] in allowed or (isinstance(spelt, str) and spelt in allowed)


def read(gate: Gate, series: str, by_series: Mapping[str, list[Row]]) -> Iterator[Reading | Gap]:
    if gate.per_doubling:
        yield from _doublings(gate, [row for row in by_series[series] if matches(gate, row)])
        return
    for run_id, rows in group_by(by_series[series], lambda row: row["run_id"]).items():
        rivals = [
            counterparts(rows, [row for row in by_series[name] if row["run_id"] == run_id])
            for name in gate.relative_to
        ]
        for row, *found in zip(rows, *rivals, strict=True):
            if matches(gate, row) and gate.relative_to:
                yield _against_rivals(gate, row, [rival for some in found for rival in some])
            elif matches(gate, row):
                yield _gap(gate, row, [row], gate.excuse) or Reading(row, row[gate.column])


def geometric_means(readings: Sequence[Reading]) -> list[Reading]:
    """One for each series."""

    def mean(values: list[float]) -> float:
        return geometric_mean(values) if min(values) > 0 else 0.0

    means = []
    for members in group_by(readings, lambda reading: reading.row["series"]).values():
        bases = [reading.base for reading in members if reading.base is not None]
        value = mean([reading.value for reading in members])
        means.append(Reading(members[0].row, value, mean(bases) if bases else None, len(members)))
    return means


def _against_rivals(gate: Gate, row: Row, rivals: Sequence[Row]) -> Reading | Gap:
    if not rivals:
        return Gap(row, f"{', '.join(gate.relative_to)} has no point to set beside {row['series']}")
    if all(rival["status"] in gate.excuse for rival in rivals):
        return Gap(row, f"{rivals[0]['series']} is {rivals[0]['status']}", excused=True)
    # One that is beyond reach is not the best. With any other status, it might have been.
    candidates = [rival for rival in rivals if rival["status"] not in BEYOND_REACH] or rivals
    best = max if gate.column in HIGHER_IS_BETTER else min
    return _gap(gate, row, [row, *candidates]) or Reading(
        row, row[gate.column], best(rival[gate.column] for rival in candidates)
    )


def _doublings(gate: Gate, rows: Sequence[Row]) -> Iterator[Reading | Gap]:
    """Each point against the longest that is at most half as long: a smaller step is all noise."""
    alike = group_by(sorted(filter(length, rows), key=length), curve_key).values()
    for curve in (part for some in alike for part in unstacked(some)):
        yield from filter(None, (_gap(gate, row, [row], gate.excuse) for row in curve))
        timed = [row for row in curve if _gap(gate, row, [row]) is None]
        for row in timed:
            if shorter := bisect_right(timed, length(row) / 2, key=length):
                yield _growth(gate.column, timed[shorter - 1], row)


def _growth(column: str, short: Row, long: Row) -> Reading | Gap:
    """A step of more than one doubling shares its growth evenly among them."""
    if min(short[column], long[column]) < 0:
        return Gap(long, f"{column} of {long['series']} is negative")
    share = 1 / math.log2(length(long) / length(short))
    return Reading(long, long[column], short[column] ** share * long[column] ** (1 - share))


def _gap(gate: Gate, row: Row, sides: Sequence[Row], excuse: Sequence[str] = ()) -> Gap | None:
    for side in sides:
        if side["status"] != Status.OK:
            return Gap(row, f"{side['series']} is {side['status']}", side["status"] in excuse)
        if not isinstance(side.get(gate.column), int | float):
            return Gap(row, f"{side['series']} has no {gate.column}")
    return None
