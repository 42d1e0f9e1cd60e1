"""Draws one curve's lines and markers, and the legends that explain them."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from sweep.core.row import Row
from sweep.core.status import Status
from sweep.results.order import natural
from sweep.results.ratio import interval
from sweep.results.report.figure_layout import GREY, Legend, paler
from sweep.results.report.panels import Curve, Panel
from sweep.results.report.quantity import EAGER, KERNELS, Quantity
from sweep.results.report.style import Style
from sweep.results.rows import group_by, is_launch_bound, length, measured

LINE_WIDTH, SECOND_WIDTH = 1.4, 0.9

_PREDICTED: dict[str, Any] = {"linestyle": (0, (0.1, 2.2)), "dash_capstyle": "round", "lw": 1.3}
_END: dict[str, Any] = {"marker": "o", "ms": 10.5, "mfc": "none", "mew": 0.8, "linestyle": ""}


def predictions(curve: Curve, quantity: Quantity) -> list[tuple[int, float]]:
    column = quantity.predicted or ""
    skipped = (row for row in curve.rows if row["status"] == Status.SKIPPED)
    return [(length(row), row[column]) for row in skipped if row.get(column, 0) > 0]


def _ends_early(curve: Curve, quantity: Quantity) -> bool:
    return bool(curve.with_value(quantity.column)) and curve.rows[-1]["status"] != Status.OK


def _is_checked(row: Row) -> bool:
    return bool(row.get("checked", "none") != "none")


def _is_pale(row: Row, quantity: Quantity) -> bool:
    return quantity is EAGER and is_launch_bound(row)


def _places(rows: Sequence[Row], column: str) -> tuple[list[int], list[float]]:
    """NaN breaks a line where a point has no measurement."""
    return [length(row) for row in rows], [measured(row, column) or math.nan for row in rows]


def _line(axes: Axes, curve: Curve, quantity: Quantity, colour: str, **look: Any) -> None:
    """Pale next to a launch-bound point, so that the eye follows the kernels there."""
    steps = groupby(pairwise(curve.rows), lambda step: any(_is_pale(r, quantity) for r in step))
    for pale, stretch in ((pale, list(some)) for pale, some in steps):
        places = _places([stretch[0][0], *(end for _, end in stretch)], quantity.column)
        hue = paler(colour) if pale else colour
        axes.plot(*places, color=hue, zorder=1.8 if pale else 2, **look)


def draw_curve(axes: Axes, curve: Curve, quantity: Quantity, style: Style) -> None:
    colour, column = style.colours[curve.series], quantity.column
    rows = curve.with_value(column)
    dashes = (0, style.dashes(curve))
    _line(axes, curve, quantity, colour, lw=LINE_WIDTH, linestyle=dashes)
    if other := quantity.other_time:
        _line(axes, curve, other, colour, lw=SECOND_WIDTH, linestyle=dashes)
    if other is EAGER and (bound := list(filter(is_launch_bound, curve.with_value(other.column)))):
        axes.plot(*_places(bound, other.column), color=paler(colour), ls="", marker="o", ms=2.4)
    kinds = group_by(rows, lambda r: (style.marker(r), _is_checked(r), _is_pale(r, quantity)))
    for (marker, checked, pale), alike in kinds.items():
        edge = paler(colour) if pale else colour
        look: dict[str, Any] = {"color": edge, "mfc": edge if checked else "white", "mew": 0.9}
        size = (3.6 if marker in "sD" else 4.4) * (0.8 if pale else 1)
        zorder = 1.9 if pale else 3
        axes.plot(*_places(alike, column), ls="", marker=marker, ms=size, zorder=zorder, **look)
    if spans := [(row, *span) for row in rows if (span := interval(row, column))]:
        at, lows, highs = zip(*spans, strict=True)
        hues = [paler(colour) if _is_pale(row, quantity) else to_rgb(colour) for row in at]
        axes.vlines(list(map(length, at)), lows, highs, colors=hues, lw=0.8)
    last = [(length(row), row[column]) for row in rows[-1:]]
    if guesses := predictions(curve, quantity):
        # A memory estimate can lie below the last measurement. Joined, they would show a fall.
        start = [point for point in last if point[1] <= guesses[0][1]]
        xs, ys = map(list, zip(*sorted(start + guesses), strict=True))
        axes.plot(xs, ys, color=colour, alpha=0.75, **_PREDICTED)
    if _ends_early(curve, quantity):
        axes.plot(*last[0], color=colour, zorder=4, **_END)


def legends(panels: Sequence[Panel], quantity: Quantity, style: Style) -> dict[str, Legend]:
    curves = sorted((c for panel in panels for c in panel.curves), key=lambda c: natural(c.label))
    rows = [row for curve in curves for row in curve.with_value(quantity.column)]
    series = {
        c.label: Line2D([], [], color=style.colours[c.series], lw=2, linestyle=(0, style.dashes(c)))
        for c in curves
        if c.with_value(quantity.column) or predictions(c, quantity)
    }
    backends = sorted({(row["backend"], style.marker(row)) for row in rows if "backend" in row})
    key = {
        name: Line2D([], [], ls="", marker=marker, ms=4.4, color=GREY) for name, marker in backends
    }
    if not all(map(_is_checked, rows)):
        key["hollow: unchecked"] = Line2D(
            [], [], ls="", marker="o", ms=4.4, color=GREY, mfc="white"
        )
    if any(_ends_early(curve, quantity) for curve in curves):
        key["last measured"] = Line2D([], [], color=GREY, **_END)
    if any(predictions(curve, quantity) for curve in curves):
        key["predicted"] = Line2D([], [], color=GREY, **_PREDICTED)
    return {
        "Series": series,
        "Time": _times(rows, quantity),
        "Backend" if backends else "Marks": key,
    }


def _times(rows: Sequence[Row], quantity: Quantity) -> Legend:
    other = quantity.other_time
    if other is None or not any(measured(row, other.column) for row in rows):
        return {}

    def line(time: Quantity, colour: ColorType, dot: float = 0) -> Line2D:
        width, size = (LINE_WIDTH, 4.4) if time is quantity else (SECOND_WIDTH, dot)
        return Line2D([], [], color=colour, lw=width, marker="o", ms=size)

    key = {"kernels alone": line(KERNELS, GREY), "eager call": line(EAGER, GREY)}
    if any(map(is_launch_bound, rows)):
        key["eager call, launch-bound"] = line(EAGER, paler(GREY), 2.4)
    return key
