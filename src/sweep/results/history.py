"""Follows each point from run to run, and finds the runs at which it changed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sweep.core.row import METRICS, Row
from sweep.core.status import Status
from sweep.results.baseline import (
    BROKEN,
    STRAY_FACTOR,
    by_conditions,
    in_run_order,
    measurement_key,
    point_key,
    pooled,
)
from sweep.results.compare import Comparison, judge
from sweep.results.ratio import LEAST_DIFFERENCE, Ratio, interval
from sweep.results.rows import group_by, measured
from sweep.results.runs import Run

# A run is set against at most this many before it.
MOST_RECENT = 10


@dataclass(frozen=True)
class Change:
    before: Row  # the median since the last change, with the names of the last run that was at it
    row: Row
    kind: str  # `faster`, `slower`, or the status that the point now has
    comparison: Comparison
    lasted: bool = True  # as far as later runs can tell

    @property
    def ratio(self) -> Ratio | None:
        """None where the point began or ceased to fail."""
        return self.comparison.ratio

    @property
    def factor(self) -> float | None:
        return max(self.ratio.value, 1 / self.ratio.value) if self.ratio else None


@dataclass(frozen=True)
class Track:
    """One point on one card, in the order of the runs."""

    rows: Sequence[Row]  # each measurement or failure once
    repeats: Sequence[Row]  # rows that only took one of those over
    changes: Sequence[Change]

    @property
    def latest(self) -> Row:
        """A measurement if there is one, since a failed row says less of how it ran."""
        return next((row for row in self.rows[::-1] if row["status"] == Status.OK), self.rows[-1])


def tracks(
    rows: Iterable[Row], runs: Mapping[str, Run], metric: str, beside: Sequence[str] = ()
) -> list[Track]:
    """Of the points that these runs tried. A change also has the median of the columns `beside`."""
    tried = (row for row in rows if row["status"] in BROKEN or measured(row, metric))
    found = []
    for point in group_by(in_run_order(tried, runs), point_key).values():
        for part in by_conditions(point):
            alike = group_by(part, measurement_key).values()
            own = [same[0] for same in alike]
            repeats = [row for same in alike for row in same[1:]]
            found.append(Track(own, repeats, changes(own, metric, beside=beside)))
    return found


def changes(
    rows: Sequence[Row], metric: str, least: float = LEAST_DIFFERENCE, beside: Sequence[str] = ()
) -> list[Change]:
    """`rows` are one point's, in the order of their runs."""
    timed = [row for row in rows if measured(row, metric)]
    return [
        *_of_time(timed, metric, least, {metric, *METRICS, *beside}),
        *_of_status(rows, metric, least),
    ]


def _of_status(rows: Sequence[Row], metric: str, least: float) -> Iterator[Change]:
    for before, row in pairwise(rows):
        if (before["status"] == Status.OK) != (row["status"] == Status.OK):
            yield Change(before, row, row["status"], judge(before, row, metric, least))


def _of_time(rows: Sequence[Row], metric: str, least: float, columns: set[str]) -> Iterator[Change]:
    """Sets each run against those since the last change, as `compare` would.

    A run that is off their level joins them only once a later one is back at it. Otherwise a
    slowdown that first showed on a busy host would widen the spread, and so hide itself.
    """
    level = list(rows[:1])
    waiting: list[Row] = []
    for index, row in enumerate(rows[1:], 1):
        before = pooled(level[-MOST_RECENT:], columns)
        found = judge(before, row, metric, least)
        side = _side(found, metric)
        if side == "same":
            level, waiting = [*level, *waiting, row], []
            continue
        if side is not None:
            later = (_side(judge(before, one, metric, least), metric) for one in rows[index + 1 :])
            lasted = next(filter(None, later), side) == side
            yield Change(before, row, side, found, lasted)
            if lasted:
                level, waiting = [row], []
                continue
        if 1 / STRAY_FACTOR <= row[metric] / before[metric] <= STRAY_FACTOR:
            waiting.append(row)


def _side(found: Comparison, metric: str) -> str | None:
    """None where it cannot be told. A time within the spread of the earlier ones is one of them."""
    if found.verdict != "inconclusive":
        return found.verdict
    span = interval(found.a or {}, metric)
    return "same" if span and span[0] <= found.row[metric] <= span[1] else None
