"""The tables of speed-ups: at the long end of curves, case by case, and in the geometric mean."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations
from statistics import geometric_mean

from sweep.results.curves import position, x_of
from sweep.results.ratio import Ratio, format_ratio
from sweep.results.report.labels import NO_INTERVALS, NONE, panel_cell, series_cell, time_cell
from sweep.results.report.panels import Curve, Panel, one_per_label
from sweep.results.report.quantity import Quantity, times_for
from sweep.results.report.scaling import comparable, ratios
from sweep.results.report.speed_ups import SpeedUps, find_speed_ups, timed
from sweep.results.report.style import Style
from sweep.results.report.table import Cell, Section, Table, cells
from sweep.results.report.x_axis import format_position
from sweep.results.rows import group_by


def speed_ups(
    plots: Sequence[Panel], bars: Sequence[Panel], time: Quantity, style: Style
) -> Section:
    header = cells("Case", "Series", "Over", "For", "At", "Speed-up", "Range")
    rows = [
        [panel_cell(panel), series_cell(leader, style), series_cell(other, style), *line]
        for panel in plots
        for leader, other in _leads(panel, time.column)
        for line in _at_the_long_end(leader, other, time)
    ]
    note = "A range pairs the far ends of two 95% intervals."
    if rows:
        note = (
            "The series that leads at the end of its curve against each other one, at the "
            f"last point that both have measured. {note}"
        )
    tables = [Table(header, "llllrrl", rows).without_empty(3)]
    times = times_for((row for panel in bars for row in panel.rows), time)
    for one in times:
        ending = f", for {one.of}" if len(times) > 1 else ""
        tables += [_case_by_case(found, ending) for found in find_speed_ups(bars, one.column)]
        tables.append(_means(bars, one.column, style, ending))
    return Section("Speed-ups", note, tables)


def _leads(panel: Panel, column: str) -> list[tuple[Curve, Curve]]:
    """Each device has a leader. A series is also set against itself on another device."""
    ends = {c.label: rows[-1] for c in panel.curves if (rows := c.with_value(column))}
    ranked = sorted(
        (curve for curve in panel.curves if curve.label in ends),
        key=lambda curve: (-position(ends[curve.label]), ends[curve.label][column]),
    )
    by_device = group_by(ranked, lambda curve: curve.rows[0].get("device"))
    by_series = group_by(ranked, lambda curve: curve.series)
    pairs = {
        (leader.label, other.label): (leader, other)
        for leader, *others in (*by_device.values(), *by_series.values())
        for other in sorted(others, key=lambda curve: curve.order)
    }
    return list(pairs.values())


def _at_the_long_end(leader: Curve, other: Curve, chosen: Quantity) -> Iterator[list[Cell]]:
    if (size := max(ratios(other, leader, chosen.column), default=None)) is None:
        return
    times = times_for((*leader.between(size, size), *other.between(size, size)), chosen)
    for time in times:
        found = ratios(other, leader, time.column).get(size)
        value = Cell(format_ratio(found.value)) if found else NONE
        remark = _range(found) if found else f"one of them has no {time.column}"
        at = Cell(format_position(x_of(leader.rows[0]), size))
        yield [time_cell(time, times), at, value, Cell(aside=remark)]


def _means(bars: Sequence[Panel], column: str, style: Style, ending: str) -> Table:
    curves = one_per_label(timed(bars, column))
    found: dict[tuple[str, str], list[float]] = defaultdict(list)
    for one, other in (pair for panel in bars for pair in permutations(panel.curves, 2)):
        if comparable(one, other):
            found[one.label, other.label] += [r.value for r in ratios(other, one, column).values()]

    def mean(one: Curve, other: Curve) -> Cell:
        values = found.get((one.label, other.label))
        return Cell(format_ratio(geometric_mean(values)), f"n={len(values)}") if values else NONE

    rows = [[series_cell(one, style), *(mean(one, other) for other in curves)] for one in curves]
    return Table(
        [Cell("Series"), *(Cell(f"over {curve.label}") for curve in curves)],
        "l" + "r" * len(curves),
        rows if any(len(values) > 1 for values in found.values()) else [],
        f"Geometric mean over the points that both have measured{ending}",
    )


def _case_by_case(of_one: SpeedUps, ending: str) -> Table:
    def cell(found: Ratio | None) -> Cell:
        return NONE if found is None else Cell(format_ratio(found.value), _range(found))

    labels = [rival.label for rival in of_one.rivals]
    rows = [
        [panel_cell(panel), *(cell(found[name]) if name in found else Cell() for name in labels)]
        for panel, found in of_one.cases
    ]
    header = cells("Case", *(f"over {label}" for label in labels))
    title = f"{of_one.subject.label}, case by case{ending}"
    return Table(header, "l" + "r" * len(labels), rows, title)


def _range(found: Ratio) -> str:
    span = f"{format_ratio(found.low)} to {format_ratio(found.high)}"
    remark = span if found.has_intervals else NO_INTERVALS
    if not (found.above_one() or found.below_one()):
        remark += ", no clear difference"
    return remark
