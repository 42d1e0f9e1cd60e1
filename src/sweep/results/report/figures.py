"""Chooses a report's figures, and makes each one's PNG, PDF and CSV."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from sweep.results.export import csv_bytes
from sweep.results.report.caption import caption
from sweep.results.report.fonts import with_fallbacks
from sweep.results.report.medium import Medium
from sweep.results.report.panels import Panel
from sweep.results.report.quantity import Quantity, times_for
from sweep.results.report.speed_ups import SpeedUps, find_speed_ups
from sweep.results.report.style import Style
from sweep.results.rows import is_launch_bound, measured, parameter, parameters
from sweep.results.schema import inferred_array

if TYPE_CHECKING:
    from sweep.results.report.figure_layout import FigureLayout

PLOTS_IN_A_FIGURE = 6
BARS_IN_A_FIGURE = 64


@dataclass(frozen=True)
class Drawing:
    stem: str
    description: str  # for those who cannot see it
    inches: float  # of the PNG's width
    printed: tuple[float, float]  # the PDF's size
    files: dict[str, bytes]  # by suffix
    missing: frozenset[str]  # the characters that it shows as boxes


def draw(
    plots: Sequence[Panel],
    bars: Sequence[Panel],
    quantities: Sequence[Quantity],
    style: Style,
    paper: Medium,
) -> list[Drawing]:
    """A quantity that nothing has measured gets no figure."""
    chosen = [
        (numbered(quantity.stem + kind, number), quantity, some)
        for quantity in quantities
        for kind, pages in _pages(plots, bars).items()
        for number, some in enumerate(pages, 1)
        if any(quantity.at(row) is not None for panel in some for row in panel.rows)
    ]
    return [_of_panels(stem, quantity, some, style, paper) for stem, quantity, some in chosen]


def draw_speed_up_figures(
    bars: Sequence[Panel], chosen: Quantity, style: Style, paper: Medium
) -> list[Drawing]:
    """A single case gets no figure, since its bars say as much."""
    drawings = []
    for time in times_for((row for panel in bars for row in panel.rows), chosen):
        stem = "speed-ups" if time is chosen else f"speed-ups-{time.column}"
        found = (one for one in find_speed_ups(bars, time.column) if len(one.cases) > 1)
        drawings += [
            _of_speed_ups(numbered(stem, number), one, time, style, paper)
            for number, one in enumerate(found, 1)
        ]
    return drawings


def numbered(stem: str, number: int) -> str:
    return f"{stem}-{number}" if number > 1 else stem


def _pages(plots: Sequence[Panel], bars: Sequence[Panel]) -> dict[str, Iterator[Sequence[Panel]]]:
    groups = max(BARS_IN_A_FIGURE // max((len(panel.curves) for panel in bars), default=1), 1)
    return {"": _batches(plots, PLOTS_IN_A_FIGURE), "-bars": _batches(bars, groups)}


def _batches(panels: Sequence[Panel], size: int) -> Iterator[Sequence[Panel]]:
    return (panels[start : start + size] for start in range(0, len(panels), size))


def drawing(
    stem: str,
    description: str,
    lay_out: Callable[[Medium], "FigureLayout"],
    data: pa.Table,
    paper: Medium,
) -> Drawing:
    from sweep.results.report.figure_layout import house_style

    files, sizes = {}, {}
    missing: set[str] = set()
    for suffix, medium in (("png", replace(paper, width=None, height=None)), ("pdf", paper)):
        with house_style(medium), with_fallbacks() as boxes:
            layout = lay_out(medium)
            files[suffix] = layout.render(suffix)
        missing |= boxes
        sizes[suffix] = layout.figure.get_figwidth(), layout.figure.get_figheight()
    files["csv"] = csv_bytes(data)
    return Drawing(stem, description, sizes["png"][0], sizes["pdf"], files, frozenset(missing))


def _of_panels(
    stem: str, quantity: Quantity, panels: Sequence[Panel], style: Style, paper: Medium
) -> Drawing:
    # Matplotlib takes most of a second to import, and a report may have no figure.
    from sweep.results.report.bar_figure import draw_bars
    from sweep.results.report.curve_figure import draw_curves

    lay_out = partial(draw_curves if panels[0].has_x_axis else draw_bars, panels, quantity, style)
    description = f"{quantity.title}: {'; '.join(p.title for p in panels)}. {caption(panels)}"
    return drawing(stem, description, lay_out, _data(panels, quantity), paper)


def _of_speed_ups(
    stem: str, speed_ups: SpeedUps, time: Quantity, style: Style, paper: Medium
) -> Drawing:
    from sweep.results.report.speed_up_figure import draw_speed_ups

    lines = [
        {"panel": panel.title, "case_name": panel.case, "curve": speed_ups.subject.label}
        | {"over": label, "metric": time.column, "ratio": found.value}
        | {"ratio_low": found.low if found.has_intervals else None}
        | {"ratio_high": found.high if found.has_intervals else None}
        for panel, ratios in speed_ups.cases
        for label, found in ratios.items()
        if found
    ]
    description = f"Speed-ups of {speed_ups.subject.label} over the other series, for {time.of}"
    lay_out = partial(draw_speed_ups, speed_ups, time, style)
    return drawing(stem, description, lay_out, pa.Table.from_pylist(lines), paper)


def _data(panels: Sequence[Panel], quantity: Quantity) -> pa.Table:
    """A value that the figure leaves out, such as a mismatch's time, is left out here too."""
    names = {name: None for panel in panels for row in panel.rows for name in parameters(row)}
    outcome = ("backend", "variant", "status", "checked")
    times = [one.column for one in (quantity, quantity.other_time) if one and one.time]
    values = [column + end for column in times for end in ("", "_low", "_high")]
    guesses = [quantity.predicted] if quantity.predicted else []
    lines = [
        {"panel": panel.title, "curve": curve.label}
        | {name: row.get(name) for name in ("series", "case_name", "run_id", "device")}
        | {name: parameter(row, name) for name in names}
        | {name: row.get(name) for name in outcome}
        | {quantity.column: quantity.at(row)}
        | {name: measured(row, name) for name in values}
        | {name: row.get(name) for name in guesses}
        | ({"launch_bound": is_launch_bound(row)} if quantity.other_time else {})
        for panel in panels
        for curve in panel.curves
        for row in curve.points
    ]
    return pa.table({name: inferred_array([line[name] for line in lines]) for name in lines[0]})
