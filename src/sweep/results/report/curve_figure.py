"""Draws a quantity against the x axis's parameter, one plot for each panel."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes

from sweep.results.report.caption import gaps
from sweep.results.report.curve_lines import draw_curve, legends, predictions
from sweep.results.report.figure_layout import GREY, INDENT, FigureLayout, fit, text_width, wrap
from sweep.results.report.medium import SCREEN, Medium
from sweep.results.report.panels import Panel
from sweep.results.report.quantity import Quantity
from sweep.results.report.style import Style
from sweep.results.report.ticks import set_x_axis, set_y_axis
from sweep.results.report.x_axis import axis_label
from sweep.results.rows import group_by

NOTE_HEIGHT, TITLE_LINE = 0.15, 0.13
PLOT_WIDTHS = {1: 5.2, 2: 3.4, 3: 2.75}  # on the screen, by the number of columns
NARROWEST_PLOT, LOWEST_PLOT = 1.15, 0.7  # on paper
MOST_NOTES = 6


@dataclass(frozen=True)
class _Spacing:
    """Around a plot, in inches."""

    left: float
    right: float
    between: float
    above: float
    below: float


_ON_SCREEN = _Spacing(INDENT, 0.25, 0.32, 0.2, 0.55)
_ON_PAPER = _Spacing(0.76, 0.1, 0.18, 0.04, 0.33)


def draw_curves(
    panels: Sequence[Panel], quantity: Quantity, style: Style, medium: Medium = SCREEN
) -> FigureLayout:
    space = _ON_PAPER if medium.is_paper else _ON_SCREEN
    columns, width = _columns(len(panels), medium, space)
    lines = math.ceil(len(panels) / columns)
    notes = [[] if medium.is_paper else _notes(panel, style) for panel in panels]
    room = int(width / text_width("x", medium.points + 2))
    titles = [wrap(panel.title, room, 3) for panel in panels]
    above = space.above + TITLE_LINE * max(map(len, titles))
    around = above + space.below + NOTE_HEIGHT * max(map(len, notes))
    height = min(max(0.62 * width, 1.25), 2) if medium.is_paper else 2.6
    layout = FigureLayout(
        quantity.heading,
        legends(panels, quantity, style, medium),
        panels,
        medium,
        width=space.left + columns * (width + space.between) - space.between + space.right,
        heights=(lines * (LOWEST_PLOT + around), lines * (height + around)),
        footnote=_footnote(panels) if medium.is_paper else "",
    )
    step = layout.body_height / lines
    height = step - around
    values, guesses = _values(panels, quantity)
    for index, panel in enumerate(panels):
        line, column = divmod(index, columns)
        left = space.left + column * (width + space.between)
        axes = layout.axes(left, line * step + above, width, height)
        set_x_axis(axes, panel, width, medium.points - 0.5)
        set_y_axis(axes, quantity, values, guesses, height)
        axes.minorticks_off()
        axes.grid(True)
        axes.tick_params(labelleft=column == 0)
        axes.set_xlabel(axis_label(panel.x, panel.rows))
        _write_title(axes, titles[index], panel.case, width, medium)
        for curve in panel.curves:
            draw_curve(axes, curve, quantity, style, medium)
        _write_notes(axes, notes[index], width, height)
    if medium.is_paper:
        middle = (above + layout.body_height - space.below) / 2
        layout.label_y(quantity.title, quantity.better and f"{quantity.better} is better", middle)
    return layout


def _columns(count: int, medium: Medium, space: _Spacing) -> tuple[int, float]:
    """How many columns of plots there are, and the width of each."""
    columns = 2 if count == 4 else min(count, 3)
    if medium.width is None:
        return columns, PLOT_WIDTHS[columns]
    room = medium.width - space.left - space.right + space.between
    fitting = max(int(room / (NARROWEST_PLOT + space.between)), 1)
    columns = math.ceil(count / math.ceil(count / fitting))
    return columns, room / columns - space.between


def _values(panels: Sequence[Panel], quantity: Quantity) -> tuple[list[float], list[float]]:
    """The measurements, and the predictions."""
    shown = list(filter(None, (quantity, quantity.other_time)))
    values = (one.at(row) for one in shown for panel in panels for row in panel.rows)
    guesses = [y for panel in panels for c in panel.curves for _, y in predictions(c, quantity)]
    return [value for value in values if value is not None], guesses


def _write_title(axes: Axes, lines: Sequence[str], case: str, width: float, medium: Medium) -> None:
    def write(x: float, text: str, **look: Any) -> None:
        axes.annotate(text, (x, 1), (0, 4), "axes fraction", "offset points", **look)

    write(0, "\n".join(lines), size=medium.points + (not medium.is_paper), weight="bold")
    if text_width(lines[-1], medium.points + 2) + text_width(case, medium.points) < width:
        write(1, case, ha="right", color=GREY)


def _footnote(panels: Sequence[Panel]) -> str:
    """Why curves end or break. A plot on paper is too narrow to have that under it."""
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for panel in panels:
        for text, curves in group_by(panel.curves, gaps).items():
            if text:
                places[", ".join(curve.label for curve in curves), text].append(panel.title)
    return " ".join(
        f"{labels}: {text}" + (f" ({'; '.join(titles)})." if len(titles) < len(panels) else ".")
        for (labels, text), titles in places.items()
    )


def _notes(panel: Panel, style: Style) -> list[tuple[str, str]]:
    """Why curves end or break, each with its colour."""
    notes = [
        (f"{curve.label}: {text}", style.colours[curve.series])
        for curve in panel.curves
        if (text := gaps(curve))
    ]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES - 1 :] = [(f"and {len(notes) - MOST_NOTES + 1} more", GREY)]
    return notes


def _write_notes(axes: Axes, notes: Sequence[tuple[str, str]], width: float, height: float) -> None:
    """Under the plot: no corner inside it is always free of curves."""
    look: dict[str, Any] = {"transform": axes.transAxes, "size": SCREEN.small}
    for index, (text, colour) in enumerate(notes):
        y = -(_ON_SCREEN.below + 0.04 + index * NOTE_HEIGHT) / height
        axes.text(0, y, "\N{EM DASH}", color=colour, weight="bold", **look)
        axes.text(0.16 / width, y, fit(text, width + 0.1, SCREEN.small), **look)
