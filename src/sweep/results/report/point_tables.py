"""The tables that list each point: its time, and its share of the floor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sweep.core.row import Row
from sweep.core.status import Status
from sweep.core.units import format_size
from sweep.results.ratio import interval
from sweep.results.report.labels import NONE, panel_cell, series_cell
from sweep.results.report.panels import Panel
from sweep.results.report.quantity import Quantity, other_time_in_words
from sweep.results.report.speed_ups import one_per_label
from sweep.results.report.style import Style
from sweep.results.report.table import Cell, Section, Table
from sweep.results.rows import length, measured


@dataclass(frozen=True)
class PointTables:
    plots: Sequence[Panel]
    bars: Sequence[Panel]
    time: Quantity
    style: Style

    def sections(self) -> list[Section]:
        return [self._floors(), self._times()]

    def _floors(self) -> Section:
        note = (
            "The least time that the card's measured bandwidth and arithmetic allow, as a share of "
            "the time taken (roofline_fraction). Beside it are the rates reached."
        )
        known = any(measured(row, "roofline_fraction") for p in self.bars for row in p.rows)
        tables = [self._by_case(lambda rows: [_floor(row) for row in rows])] if known else []
        return Section("Share of the floor", note, tables)

    def _times(self) -> Section:
        note = f"{self.time.title} ({self.time.column}) and its 95% interval. The fastest is bold."
        tables = []
        for panel in self.plots:
            by_length = [{length(row): row for row in curve.rows} for curve in panel.curves]
            rows = [
                [_tokens(row), *self._line([found.get(size) for found in by_length])]
                for size, row in sorted({length(row): row for row in panel.rows}.items())
            ]
            header = [Cell("Tokens"), *(series_cell(c, self.style) for c in panel.curves)]
            title = f"{panel.title} ({panel.case})" if panel.case else panel.title
            tables.append(Table(header, "l" + "r" * len(panel.curves), rows, title))
        return Section("Every point", note, [*tables, self._by_case(self._line)])

    def _by_case(self, line: Callable[[Sequence[Row | None]], list[Cell]]) -> Table:
        curves = one_per_label(curve for panel in self.bars for curve in panel.curves)
        rows = []
        for panel in self.bars:
            by_label = {curve.label: curve.rows[0] for curve in panel.curves}
            rows.append([panel_cell(panel), *line([by_label.get(curve.label) for curve in curves])])
        header = [Cell("Case"), *(series_cell(curve, self.style) for curve in curves)]
        return Table(header, "l" + "r" * len(curves), rows)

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
        aside = ", ".join(filter(None, (aside, other_time_in_words(row, self.time))))
        return Cell(self.time.format(value), aside, tone="best" if value == best else None)


def _tokens(row: Row) -> Cell:
    shape = row.get("resolution")
    return Cell(format_size(length(row)), shape if isinstance(shape, str) else "")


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
