"""Draws panels of one point each as groups of bars."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.text import Text

from sweep.core.status import Status
from sweep.results.ratio import interval
from sweep.results.report.caption import is_checked
from sweep.results.report.figure_layout import GREY, INK, FigureLayout, fit, paler, text_width, wrap
from sweep.results.report.medium import SCREEN, Medium
from sweep.results.report.panels import Curve, Panel
from sweep.results.report.quantity import Quantity, is_pale, other_time_in_words
from sweep.results.report.style import Style

WIDTH, BAR, PAPER_BAR, THINNEST_BAR = 7.6, 0.18, 0.135, 0.115  # inches
HEADING = 1.75  # a group's title and the space above it, in bars
VALUE_ROOM = 0.28  # of the width, to the right of the longest bar
# Past this ratio between two groups' longest bars, a common scale would hide the shorter group.
WIDEST_COMMON_SCALE = 12


def draw_bars(
    panels: Sequence[Panel], quantity: Quantity, style: Style, medium: Medium = SCREEN
) -> FigureLayout:
    curves = [curve for panel in panels for curve in panel.curves]
    longest = [max(abs(quantity.at(row) or 0) for row in panel.rows) for panel in panels]
    common = max(longest) <= WIDEST_COMMON_SCALE * min(filter(None, longest), default=0)
    title = quantity.heading + ("" if common else ", each group on its own scale")
    whole, margin = medium.width or WIDTH, medium.margin
    headings = [_heading(panel, whole, medium) for panel in panels]
    slots = len(curves) + sum(HEADING + len(lines) - 1 for lines in headings)
    bar, below = (PAPER_BAR, 0.04) if medium.is_paper else (BAR, 0.2)
    heights = slots * THINNEST_BAR + below, slots * bar + below
    layout = FigureLayout(title, {}, panels, medium, width=whole, heights=heights, footnote=title)
    room = min(max(text_width(curve.label, medium.points) for curve in curves) + 0.1, whole / 3)
    left, beyond = margin + room + 0.1, max(VALUE_ROOM * whole, min(0.6, whole / 3))
    width = whole - left - beyond
    axes = layout.axes(left, 0, width, layout.body_height - below)
    axes.set(xlim=(0, 1), ylim=(slots, 0))
    axes.set_axis_off()
    top = 0.0
    for panel, own, lines in zip(panels, longest, headings, strict=True):
        top += HEADING + len(lines) - 1
        axes.text((margin - left) / width, top - 0.35, "\n".join(lines), weight="bold")
        right, case = (whole - margin - left) / width, fit(panel.case, whole / 4, medium.small)
        axes.text(right, top - 0.35, case, ha="right", color=GREY, size=medium.small)
        axes.plot([0, 0], [top, top + len(panel.curves)], color=GREY, lw=0.6, clip_on=False)
        for curve in panel.curves:
            label = fit(curve.label, room, medium.points)
            axes.text(-0.08 / width, top + 0.53, label, ha="right", va="center")
            scale = (max(longest) if common else own) or 1
            if ending := _draw(axes, curve, top + 0.5, scale, quantity, style):
                free = width * (1 - ending.get_position()[0]) + beyond - margin
                _remark(axes, ending, _remarks(curve, quantity), free, medium)
            top += 1
    return layout


def _heading(panel: Panel, width: float, medium: Medium) -> list[str]:
    room = width - min(text_width(panel.case, medium.small), width / 4) - 0.3
    letters = int(room / text_width("x", medium.points + 1))
    return wrap(panel.title, letters, 3) or [""]


def _draw(
    axes: Axes, curve: Curve, y: float, scale: float, quantity: Quantity, style: Style
) -> Text | None:
    """Returns the label of its value, if it has one."""
    row = curve.rows[0]
    value = quantity.at(row)
    if value is None:
        text = f"no {quantity.column}" if row["status"] == Status.OK else row["status"]
        if row["status"] == Status.SKIPPED and quantity.predicted in row:
            text += f" (predicted: {quantity.format(row[quantity.predicted])})"
        axes.text(0.015, y + 0.03, text, va="center", color=GREY, style="italic")
        return None
    colour = style.colours[curve.series]
    look: dict[str, Any] = {"hatch": style.hatch(curve), "ec": "white", "lw": 0}
    pale, end = is_pale(row, quantity), max(value, 0) / scale
    axes.barh(y, end, 0.76, color=paler(colour) if pale else colour, **look)
    if pale and quantity.other_time and (own := quantity.other_time.at(row)) and own < value:
        axes.barh(y, own / scale, 0.76, color=colour, **look)
    if span := interval(row, quantity.column):
        ends = [min(bound / scale, 1.05) for bound in span]
        axes.plot(ends, [y, y], color=INK, lw=0.7, marker="|", ms=3.5, mew=0.7, clip_on=False)
        end = max(end, ends[1])
    return axes.text(end + 0.015, y + 0.03, quantity.format(value), va="center")


def _remarks(curve: Curve, quantity: Quantity) -> str:
    row = curve.rows[0]
    remarks = [
        None if is_checked(row) else "unchecked",
        other_time_in_words(row, quantity),
        row.get("backend") if row.get("backend") != curve.series else None,
        row.get("variant"),
    ]
    return ", ".join(filter(None, remarks))


def _remark(axes: Axes, after: Text, text: str, room: float, medium: Medium) -> None:
    size = medium.small - 0.5
    text = fit(text, room - text_width(after.get_text(), medium.points) - 0.15, size)
    axes.annotate(
        text, (1, 0.5), (5, 0), after, "offset points", va="center", color=GREY, size=size
    )
