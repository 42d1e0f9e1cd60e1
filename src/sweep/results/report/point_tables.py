"""The tables that list each point: its time, the report's metric, and its share of the floor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from sweep.core.row import Row
from sweep.core.status import Status
from sweep.results.curves import LENGTH, position
from sweep.results.ratio import interval
from sweep.results.report.labels import NONE, panel_cell, series_cell
from sweep.results.report.panels import Panel, one_per_label
from sweep.results.report.quantity import HIGHER, Quantity, other_time_in_words
from sweep.results.report.style import Style
from sweep.results.report.table import Cell, Section, Table
from sweep.results.report.x_axis import format_position
from sweep.results.rows import measured


@dataclass(frozen=True)
class PointTables:
    plots: Sequence[Panel]
    bars: Sequence[Panel]
    style: Style

    def sections(self, quantities: Sequence[Quantity]) -> list[Section]:
        """The last of `quantities` is the time."""
        titles = [*(one.title for one in quantities[:-1]), "Every point"]
        return [self._floors(), *map(self._values, titles, quantities)]

    def _floors(self) -> Section:
        note = (
            "The least time that the card's measured bandwidth and arithmetic allow, as a share of "
            "the time taken (roofline_fraction). Beside it are the rates reached."
        )
        known = any(measured(row, "roofline_fraction") for p in self.bars for row in p.rows)
        tables = [self._by_case(lambda rows: [_floor(row) for row in rows])] if known else []
        return Section("Share of the floor", note, tables)

    def _values(self, title: str, quantity: Quantity) -> Section:
        note = quantity.title + f" ({quantity.column})" * (quantity.column != quantity.title)
        note += " and its 95% interval." if quantity.time else "."
        if quantity.better:
            note += f" The {'highest' if quantity.better == HIGHER else 'lowest'} is bold."
        line = partial(_line, quantity=quantity)
        tables = []
        for panel in self.plots:
            placed = [{position(row): row for row in curve.rows} for curve in panel.curves]
            rows = [
                [_place(panel.x, row), *line([found.get(at) for found in placed])]
                for at, row in sorted({position(row): row for row in panel.rows}.items())
            ]
            first = Cell("Tokens" if panel.x == LENGTH else panel.x)
            header = [first, *(series_cell(curve, self.style) for curve in panel.curves)]
            tables.append(Table(header, "l" + "r" * len(panel.curves), rows, panel.heading))
        return Section(title, note, [*tables, self._by_case(line)])

    def _by_case(self, line: Callable[[Sequence[Row | None]], list[Cell]]) -> Table:
        curves = one_per_label(curve for panel in self.bars for curve in panel.curves)
        rows = []
        for panel in self.bars:
            by_label = {curve.label: curve.rows[0] for curve in panel.curves}
            rows.append([panel_cell(panel), *line([by_label.get(curve.label) for curve in curves])])
        header = [Cell("Case"), *(series_cell(curve, self.style) for curve in curves)]
        return Table(header, "l" + "r" * len(curves), rows)


def _line(rows: Sequence[Row | None], quantity: Quantity) -> list[Cell]:
    values = [value for row in rows if row and (value := quantity.at(row)) is not None]
    best = quantity.best(values) if len(values) > 1 and quantity.better else None
    return [Cell() if row is None else _value(row, quantity, best) for row in rows]


def _value(row: Row, quantity: Quantity, best: float | None) -> Cell:
    if row["status"] != Status.OK:
        guess = row.get(quantity.predicted or "") if row["status"] == Status.SKIPPED else None
        aside = f"predicted {quantity.format(guess)}" if guess else ""
        return Cell(row["status"], aside, tone=row["status"])
    if (value := quantity.at(row)) is None:
        return NONE
    span = interval(row, quantity.column) if quantity.time else None
    aside = _reach(value, *span) if span else ""
    aside = ", ".join(filter(None, (aside, other_time_in_words(row, quantity))))
    return Cell(quantity.format(value), aside, tone="best" if value == best else None)


def _reach(value: float, low: float, high: float) -> str:
    """An interval of a median is often lopsided."""
    below, above = f"{1 - low / value:z.1%}", f"{high / value - 1:z.1%}"
    return f"± {above}" if below == above else f"\N{MINUS SIGN}{below} to +{above}"


def _place(x: str, row: Row) -> Cell:
    shape = row.get("resolution") if x == LENGTH else None
    return Cell(format_position(x, position(row)), shape if isinstance(shape, str) else "")


def _floor(row: Row | None) -> Cell:
    if row is None:
        return Cell()
    if (share := measured(row, "roofline_fraction")) is None:
        return NONE
    rates = (("gbps", "GB/s"), ("tflops", "TFLOPS"))
    aside = ", ".join(f"{_rounded(row[name])} {unit}" for name, unit in rates if name in row)
    return Cell(f"{_rounded(100 * share)}%", aside)


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
