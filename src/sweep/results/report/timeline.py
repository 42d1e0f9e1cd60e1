"""What a history shows: its runs, and its points in the groups that share a plot."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from sweep.core.point import LENGTH_PARAMS
from sweep.core.row import Row
from sweep.core.units import format_size
from sweep.results.baseline import CONDITIONS
from sweep.results.history import Change, Track
from sweep.results.order import natural, numbers_first
from sweep.results.report.panels import Curve, Panel
from sweep.results.report.quantity import Quantity
from sweep.results.rows import (
    PointName,
    format_point,
    group_by,
    length,
    measured,
    parameters,
    point_names,
    settings,
)
from sweep.results.runs import DAY, Run
from sweep.results.series_order import rank_in

MOST_IN_A_GROUP = 24


@dataclass(frozen=True)
class Group:
    """Points of one series that were measured alike, such as the lengths of a curve."""

    series: str
    qualifier: str  # what tells it from other groups
    named: Sequence[str]  # the settings that the qualifier gives
    points: Sequence[tuple[str, Track]]  # each with its label
    rank: int  # of its series, in the experiment's order

    @property
    def title(self) -> str:
        return f"{self.series} ({self.qualifier})" if self.qualifier else self.series

    @property
    def changes(self) -> list[Change]:
        return [change for _, track in self.points for change in track.changes]

    @property
    def panel(self) -> Panel:
        """For a figure's caption."""
        rows = [track.latest for _, track in self.points]
        parts = [rows] if length(rows[0]) else [[row] for row in rows]
        curves = [Curve(self.series, "", some, self.rank) for some in parts]
        return Panel(self.title, "", curves, self.named)


@dataclass(frozen=True)
class Timeline:
    runs: Mapping[str, Run]  # by id, from the earliest. Each has a date
    groups: Sequence[Group]
    quantity: Quantity
    judged: str  # the column that the verdicts are about: for a rate, its time

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {run_id: number for number, run_id in enumerate(self.runs, 1)}

    @cached_property
    def dates(self) -> dict[str, datetime]:
        return {run.id: run.date for run in self.runs.values() if run.date}

    @property
    def period(self) -> str:
        ends = (min(self.dates.values()), max(self.dates.values()))
        return f"{' to '.join(dict.fromkeys(end.strftime(DAY) for end in ends))} (UTC)"

    def value(self, row: Row) -> float | None:
        return measured(row, self.quantity.column)

    def word(self, change: Change) -> str:
        if change.ratio is None:
            return "ok again" if change.kind == "ok" else f"now {change.kind}"
        if self.judged.endswith("ms"):
            return change.kind
        return "higher" if change.kind == "slower" else "lower"


def grouped(tracks: Sequence[Track], order: Sequence[str]) -> list[Group]:
    """Series stand in `order`, and then by name."""
    latest = [track.latest for track in tracks]
    names = [name for name in point_names(latest) if name[0] not in LENGTH_PARAMS or name[1]]
    conditions = [n for n in CONDITIONS if len({row[n] for row in latest if n in row}) > 1]
    groups = []
    for some in group_by(tracks, lambda track: _group_key(track.latest, conditions)).values():
        some.sort(key=lambda track: _place(track.latest))
        row = some[0].latest
        shared = [name for name in names if length(row) and name[0] in settings(row)]
        words = [format_point(row, shared), *(row.get(name, "") for name in conditions)]
        qualifier = ", ".join(filter(None, words)).replace("NVIDIA ", "")
        points = list(zip(_labels([track.latest for track in some]), some, strict=True))
        rank = rank_in(order, row["series"])
        groups += [
            Group(row["series"], qualifier, [name for name, _ in shared], points[start:end], rank)
            for start, end in _even_parts(len(points))
        ]
    return sorted(groups, key=lambda one: (one.rank, natural(one.title)))


def _group_key(row: Row, conditions: Sequence[str]) -> Hashable:
    curve = frozenset(settings(row).items()) if length(row) else row["workload"]
    return row["series"], curve, *map(row.get, conditions)


def _place(row: Row) -> tuple[object, ...]:
    values = [(name, numbers_first(value)) for name, value in parameters(row).items()]
    return length(row), natural(row.get("case_name", "")), values


def _labels(rows: Sequence[Row]) -> list[str]:
    """The length or the case, and the parameters that differ among the points that share it."""
    sharing = group_by(rows, _short_label)
    names = {
        short: [name for name in point_names(some) if _differs(some, name)]
        for short, some in sharing.items()
    }
    words = ((_short_label(row), format_point(row, names[_short_label(row)])) for row in rows)
    return [" ".join(filter(None, some)) or rows[0]["workload"] for some in words]


def _short_label(row: Row) -> str:
    return _size(row) if length(row) else row.get("case_name", "")


def _differs(rows: Sequence[Row], name: PointName) -> bool:
    return len({format_point(row, [name]) for row in rows}) > 1


def _size(row: Row) -> str:
    extents = row.get("resolution")
    return extents if isinstance(extents, str) else format_size(length(row))


def _even_parts(count: int) -> Iterator[tuple[int, int]]:
    parts = -(-count // MOST_IN_A_GROUP)
    return ((index * count // parts, (index + 1) * count // parts) for index in range(parts))
