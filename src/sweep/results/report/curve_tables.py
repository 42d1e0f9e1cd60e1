"""The tables that are worked out from the curves: reach, speed-ups, crossovers and times."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import geometric_mean

from sweep.core.row import Row
from sweep.core.status import Status
from sweep.core.units import format_size
from sweep.results.ratio import LEAST_DIFFERENCE, Ratio, format_ratio, interval
from sweep.results.report.caption import gaps
from sweep.results.report.panels import Curve, Panel
from sweep.results.report.quantity import Quantity, format_estimate, format_memory
from sweep.results.report.scaling import FIT_SPAN, comparable, crossover, exponent, ratios
from sweep.results.report.speed_ups import SpeedUps, find_speed_ups, one_per_label, timed
from sweep.results.report.style import Style
from sweep.results.report.table import Cell, Section, Table, cells
from sweep.results.rows import group_by, length, measured

NO_INTERVALS = "no intervals"
NONE = Cell("\N{EN DASH}")


@dataclass(frozen=True)
class CurveTables:
    panels: Sequence[Panel]
    time: Quantity
    style: Style

    def sections(self) -> list[Section]:
        return [self._reach(), self._speed_ups(), self._crossovers(), self._floors(), self._times()]

    @property
    def _plots(self) -> list[Panel]:
        return [panel for panel in self.panels if panel.has_length_axis]

    @property
    def _bars(self) -> list[Panel]:
        return [panel for panel in self.panels if not panel.has_length_axis]

    def _name(self, curve: Curve) -> Cell:
        return Cell(curve.series, curve.qualifier, self.style.colours[curve.series])

    def _reach(self) -> Section:
        note = (
            "Each curve's longest measured point. The exponent is the slope of time against "
            f"length over the last factor of {FIT_SPAN} (or the last three points), with its 95% "
            "interval: 1 is linear and 2 quadratic."
        )
        header = cells(
            "Case", "Series", "Longest", "Time", "Memory", "Exponent", "Fitted on", "Not measured"
        )
        rows = [
            [_place(panel), self._name(curve), *self._longest(curve), Cell(gaps(curve))]
            for panel in self._plots
            for curve in panel.curves
        ]
        return Section("Reach and scaling", note, [Table(header, "llrrrrll", rows)])

    def _longest(self, curve: Curve) -> list[Cell]:
        rows = curve.with_value(self.time.column)
        if not rows:
            return [NONE] * 5
        last, memory = rows[-1], measured(rows[-1], "mem_gb")
        found = cells(format_size(length(last)), self.time.format(last[self.time.column]))
        found.append(Cell(format_memory(memory)) if memory else NONE)
        if (fit := exponent(curve, self.time.column)) is None:
            return [*found, NONE, NONE]
        margin = "two points" if fit.margin is None else f"± {fit.margin:.2f}"
        span = f"{format_size(fit.first)} to {format_size(fit.last)}"
        return [*found, Cell(f"{fit.value:.2f}", margin), Cell(span)]

    def _speed_ups(self) -> Section:
        header = cells("Case", "Series", "Over", "At", "Speed-up", "Range")
        rows = [row for panel in self._plots for row in self._leads(panel)]
        speed_ups = find_speed_ups(self._bars, self.time.column)
        note = "A range pairs the far ends of two 95% intervals."
        if rows:
            note = (
                "The series that leads at the longest length against each other one, at the "
                f"longest length that both have measured. {note}"
            )
        tables = [Table(header, "lllrrl", rows), *map(_case_by_case, speed_ups), self._means()]
        return Section("Speed-ups", note, tables)

    def _leads(self, panel: Panel) -> Iterator[list[Cell]]:
        """Each device has a leader. A series is also set against itself on another device."""
        column = self.time.column
        ends = {c.label: rows[-1] for c in panel.curves if (rows := c.with_value(column))}
        ranked = sorted(
            (curve for curve in panel.curves if curve.label in ends),
            key=lambda curve: (-length(ends[curve.label]), ends[curve.label][column]),
        )
        by_device = group_by(ranked, lambda curve: curve.rows[0].get("device"))
        by_series = group_by(ranked, lambda curve: curve.series)
        pairs = {
            (leader.label, other.label): (leader, other)
            for leader, *others in (*by_device.values(), *by_series.values())
            for other in others
        }
        for leader, other in pairs.values():
            if found := ratios(other, leader, column):
                size = max(found)
                at = Cell(format_size(size)) if size else NONE
                yield [
                    _place(panel),
                    self._name(leader),
                    self._name(other),
                    at,
                    Cell(format_ratio(found[size].value)),
                    Cell(aside=_range(found[size])),
                ]

    def _means(self) -> Table:
        curves = one_per_label(timed(self._bars, self.time.column))
        found: dict[tuple[str, str], list[float]] = {}
        for panel in self._bars:
            for one in panel.curves:
                for other in panel.curves:
                    if one is not other and comparable(one, other):
                        values = ratios(other, one, self.time.column).values()
                        found.setdefault((one.label, other.label), []).extend(
                            r.value for r in values
                        )

        def mean(one: Curve, other: Curve) -> Cell:
            values = found.get((one.label, other.label))
            return (
                Cell(format_ratio(geometric_mean(values)), f"n={len(values)}") if values else NONE
            )

        rows = [[self._name(one), *(mean(one, other) for other in curves)] for one in curves]
        return Table(
            [Cell("Series"), *(Cell(f"over {curve.label}") for curve in curves)],
            "l" + "r" * len(curves),
            rows if any(len(values) > 1 for values in found.values()) else [],
            "Geometric mean over the points that both have measured",
        )

    def _crossovers(self) -> Section:
        note = (
            "Where the lead changes for the last time. The estimate is interpolated. The change "
            "lies between the two measured lengths given: at each, the intervals are apart and the "
            f"times differ by more than {LEAST_DIFFERENCE:.0%}."
        )
        header = cells("Case", "Series", "Overtakes", "Near", "Behind at", "Ahead from", "")
        rows = [
            [
                _place(panel),
                self._name(found.winner),
                self._name(found.loser),
                Cell(format_estimate(found.length)),
                *cells(format_size(found.behind_at), format_size(found.ahead_from)),
                Cell(aside="" if found.has_intervals else NO_INTERVALS),
            ]
            for panel in self._plots
            for one, other in combinations(panel.curves, 2)
            if comparable(one, other) and (found := crossover(one, other, self.time.column))
        ]
        return Section("Crossovers", note, [Table(header, "lllrrrl", rows)])

    def _floors(self) -> Section:
        note = (
            "The least time that the card's measured bandwidth and arithmetic allow, as a share of "
            "the time taken (roofline_fraction). Beside it are the rates reached."
        )
        known = any(measured(row, "roofline_fraction") for p in self._bars for row in p.rows)
        tables = [self._by_case(lambda rows: [_floor(row) for row in rows])] if known else []
        return Section("Share of the floor", note, tables)

    def _times(self) -> Section:
        note = f"{self.time.title} ({self.time.column}) and its 95% interval. The fastest is bold."
        tables = []
        for panel in self._plots:
            by_length = [{length(row): row for row in curve.rows} for curve in panel.curves]
            rows = [
                [Cell(format_size(size)), *self._line([found.get(size) for found in by_length])]
                for size in sorted({length(row) for row in panel.rows})
            ]
            header = [Cell("Tokens"), *map(self._name, panel.curves)]
            title = f"{panel.title} ({panel.case})" if panel.case else panel.title
            tables.append(Table(header, "l" + "r" * len(panel.curves), rows, title))
        return Section("Every point", note, [*tables, self._by_case(self._line)])

    def _by_case(self, line: Callable[[Sequence[Row | None]], list[Cell]]) -> Table:
        curves = one_per_label(curve for panel in self._bars for curve in panel.curves)
        rows = []
        for panel in self._bars:
            by_label = {curve.label: curve.rows[0] for curve in panel.curves}
            rows.append([_place(panel), *line([by_label.get(curve.label) for curve in curves])])
        return Table([Cell("Case"), *map(self._name, curves)], "l" + "r" * len(curves), rows)

    def _line(self, rows: Sequence[Row | None]) -> list[Cell]:
        times = [time for row in rows if row and (time := measured(row, self.time.column))]
        best = min(times) if len(times) > 1 else None
        return [Cell() if row is None else self._time(row, best) for row in rows]

    def _time(self, row: Row, best: float | None) -> Cell:
        if row["status"] != Status.OK:
            guess = row.get(self.time.predicted or "") if row["status"] == Status.SKIPPED else None
            aside = f"predicted {self.time.format(guess)}" if guess else ""
            return Cell(row["status"], aside, tone=row["status"])
        if (value := measured(row, self.time.column)) is None:
            return NONE
        span = interval(row, self.time.column)
        aside = f"± {(span[1] - span[0]) / 2 / value:.1%}" if span else ""
        return Cell(self.time.format(value), aside, tone="best" if value == best else None)


def _place(panel: Panel) -> Cell:
    return Cell(panel.title, panel.case)


def _case_by_case(speed_ups: SpeedUps) -> Table:
    def cell(found: Ratio | None) -> Cell:
        return NONE if found is None else Cell(format_ratio(found.value), _range(found))

    labels = [rival.label for rival in speed_ups.rivals]
    rows = [
        [_place(panel), *(cell(found[label]) if label in found else Cell() for label in labels)]
        for panel, found in speed_ups.cases
    ]
    header = cells("Case", *(f"over {label}" for label in labels))
    return Table(header, "l" + "r" * len(labels), rows, f"{speed_ups.subject.label}, case by case")


def _floor(row: Row | None) -> Cell:
    if row is None:
        return Cell()
    if (share := measured(row, "roofline_fraction")) is None:
        return NONE
    rates = (("gbps", "GB/s"), ("tflops", "TFLOPS"))
    aside = ", ".join(f"{_figure(row[name])} {unit}" for name, unit in rates if name in row)
    return Cell(f"{_figure(100 * share)}%", aside)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _range(found: Ratio) -> str:
    span = f"{format_ratio(found.low)} to {format_ratio(found.high)}"
    remark = span if found.has_intervals else NO_INTERVALS
    if not (found.above_one() or found.below_one()):
        remark += ", no clear difference"
    return remark
