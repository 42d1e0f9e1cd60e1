"""Draws panels of one point each as groups of bars."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from sweep.core.status import Status
from sweep.results.ratio import interval
from sweep.results.report.figure_layout import (
    GREY,
    INK,
    MARGIN,
    SMALL_POINTS,
    FigureLayout,
    fit,
    paler,
    text_width,
)
from sweep.results.report.panels import Curve, Panel
from sweep.results.report.quantity import EAGER, KERNELS, Quantity, other_time_in_words
from sweep.results.report.style import Style
from sweep.results.rows import is_launch_bound, measured

WIDTH, BAR = 7.6, 0.18  # inches
HEADING = 1.75  # a group's title and the space above it, in bars
VALUE_ROOM = 2.1  # inches to the right of the longest bar
# Past this ratio between two groups' longest bars, a common scale would hide the shorter group.
WIDEST_COMMON_SCALE = 12


def draw_bars(panels: Sequence[Panel], quantity: Quantity, style: Style) -> FigureLayout:
    curves = [curve for panel in panels for curve in panel.curves]
    longest = [max(measured(row, quantity.column) or 0 for row in panel.rows) for panel in panels]
    common = max(longest) <= WIDEST_COMMON_SCALE * min(filter(None, longest))
    title = quantity.title + ("" if common else " (each group on its own scale)")
    headings = [_heading(panel) for panel in panels]
    slots = len(curves) + sum(HEADING + len(lines) - 1 for lines in headings)
    layout = FigureLayout(title, {}, panels, WIDTH, slots * BAR + 0.2)
    left = MARGIN + min(max(text_width(curve.label) for curve in curves), 2.6) + 0.2
    width = WIDTH - left - VALUE_ROOM
    axes = layout.axes(left, 0, width, slots * BAR)
    axes.set(xlim=(0, 1), ylim=(slots, 0))
    axes.set_axis_off()
    top = 0.0
    for panel, own, lines in zip(panels, longest, headings, strict=True):
        top += HEADING + len(lines) - 1
        axes.text((MARGIN - left) / width, top - 0.35, "\n".join(lines), weight="bold")
        right = (WIDTH - MARGIN - left) / width
        axes.text(right, top - 0.35, fit(panel.case, 2), ha="right", color=GREY, size=SMALL_POINTS)
        axes.plot([0, 0], [top, top + len(panel.curves)], color=GREY, lw=0.6, clip_on=False)
        for curve in panel.curves:
            axes.text(-0.08 / width, top + 0.53, fit(curve.label, 2.6), ha="right", va="center")
            _draw(axes, curve, top + 0.5, max(longest) if common else own, quantity, style)
            top += 1
    return layout


def _heading(panel: Panel) -> list[str]:
    room = WIDTH - text_width(panel.case[:30]) - 0.5
    return textwrap.wrap(panel.title, int(room / text_width("x", 9.5)), max_lines=3) or [""]


def _draw(
    axes: Axes, curve: Curve, y: float, scale: float, quantity: Quantity, style: Style
) -> None:
    row = curve.rows[0]
    value = measured(row, quantity.column)
    if value is None:
        text = f"no {quantity.column}" if row["status"] == Status.OK else row["status"]
        if row["status"] == Status.SKIPPED and quantity.predicted in row:
            text += f" (predicted: {quantity.format(row[quantity.predicted])})"
        axes.text(0.015, y + 0.03, text, va="center", color=GREY, style="italic")
        return
    colour = style.colours[curve.series]
    look: dict[str, Any] = {"hatch": style.hatch(curve), "ec": "white", "lw": 0}
    own = measured(row, KERNELS.column) if quantity is EAGER and is_launch_bound(row) else None
    axes.barh(y, value / scale, 0.76, color=paler(colour) if own else colour, **look)
    if own:
        axes.barh(y, own / scale, 0.76, color=colour, **look)
    end = value / scale
    if span := interval(row, quantity.column):
        ends = [min(bound / scale, 1.05) for bound in span]
        axes.plot(ends, [y, y], color=INK, lw=0.7, marker="|", ms=3.5, mew=0.7, clip_on=False)
        end = max(end, ends[1])
    label = axes.text(end + 0.015, y + 0.03, quantity.format(value), va="center")
    remarks = [
        "unchecked" if row.get("checked", "none") == "none" else None,
        other_time_in_words(row, quantity),
        row.get("backend") if row.get("backend") != curve.series else None,
        row.get("variant"),
    ]
    room = axes.bbox.width / axes.figure.dpi * (1 - end) + VALUE_ROOM - 0.8
    axes.annotate(
        fit(", ".join(filter(None, remarks)), room, SMALL_POINTS - 0.5),
        (1, 0.5),
        (5, 0),
        xycoords=label,
        textcoords="offset points",
        va="center",
        color=GREY,
        size=SMALL_POINTS - 0.5,
    )
