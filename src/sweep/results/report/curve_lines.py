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
from sweep.results.curves import position
from sweep.results.ratio import interval
from sweep.results.report.caption import is_checked
from sweep.results.report.figure_layout import GREY, Legend, paler
from sweep.results.report.medium import Medium
from sweep.results.report.panels import Curve, Panel, one_per_label
from sweep.results.report.quantity import Quantity, is_pale
from sweep.results.report.style import Style
from sweep.results.rows import group_by, is_launch_bound

LINE_WIDTH, SECOND_WIDTH = 1.4, 0.9

_PREDICTED: dict[str, Any] = {"linestyle": (0, (0.1, 2.2)), "dash_capstyle": "round", "lw": 1.3}
_END: dict[str, Any] = {"marker": "o", "mfc": "none", "mew": 0.8, "linestyle": ""}


def predictions(curve: Curve, quantity: Quantity) -> list[tuple[float, float]]:
    column = quantity.predicted or ""
    skipped = (row for row in curve.rows if row["status"] == Status.SKIPPED)
    return [(position(row), row[column]) for row in skipped if row.get(column, 0) > 0]


def _measured(curve: Curve, quantity: Quantity) -> list[Row]:
    return [row for row in curve.rows if quantity.at(row) is not None]


def _marked(curve: Curve, quantity: Quantity) -> list[Row]:
    """A level line was measured once, and at none of the positions."""
    return [] if curve.level else _measured(curve, quantity)


def _ends_early(curve: Curve, quantity: Quantity) -> bool:
    return bool(_measured(curve, quantity)) and curve.rows[-1]["status"] != Status.OK


def _places(rows: Sequence[Row], quantity: Quantity) -> tuple[list[float], list[float]]:
    """NaN breaks a line where a point has no measurement."""
    values = map(quantity.at, rows)
    return list(map(position, rows)), [math.nan if value is None else value for value in values]


def _line(axes: Axes, curve: Curve, quantity: Quantity, colour: str, **look: Any) -> None:
    """Pale next to a launch-bound point, so that the eye follows the kernels there."""
    steps = groupby(pairwise(curve.rows), lambda step: any(is_pale(r, quantity) for r in step))
    for pale, stretch in ((pale, list(some)) for pale, some in steps):
        places = _places([stretch[0][0], *(end for _, end in stretch)], quantity)
        hue = paler(colour) if pale else colour
        axes.plot(*places, color=hue, zorder=1.8 if pale else 2, **look)


def draw_curve(axes: Axes, curve: Curve, quantity: Quantity, style: Style, medium: Medium) -> None:
    scale = 0.75 if medium.is_paper else 1
    colour, rows = style.colours[curve.series], _marked(curve, quantity)
    dashes = style.linestyle(curve)
    _line(axes, curve, quantity, colour, lw=LINE_WIDTH * scale, linestyle=dashes)
    if (other := quantity.other_time) and _has_both_times([curve], medium):
        _line(axes, curve, other, colour, lw=SECOND_WIDTH * scale, linestyle=dashes)
        if len(only := _marked(curve, other)) == 1 and not is_pale(only[0], other):
            stub: dict[str, Any] = {"marker": "_", "ms": 9 * scale, "mew": SECOND_WIDTH * scale}
            axes.plot(*_places(only, other), color=colour, **stub)  # One point makes no line.
        if bound := [row for row in _marked(curve, other) if is_pale(row, other)]:
            axes.plot(
                *_places(bound, other), color=paler(colour), ls="", marker="o", ms=2.4 * scale
            )
    kinds = group_by(rows, lambda r: (style.marker(r), is_checked(r), is_pale(r, quantity)))
    for (marker, checked, pale), alike in kinds.items():
        edge = paler(colour) if pale else colour
        look: dict[str, Any] = {"color": edge, "mfc": edge if checked else "white"}
        look |= {"ms": _size(marker) * scale * (0.8 if pale else 1), "mew": 0.9 * scale}
        axes.plot(
            *_places(alike, quantity), ls="", marker=marker, zorder=1.9 if pale else 3, **look
        )
    if spans := [(row, *span) for row in rows if (span := interval(row, quantity.column))]:
        at, lows, highs = zip(*spans, strict=True)
        hues = [paler(colour) if is_pale(row, quantity) else to_rgb(colour) for row in at]
        axes.vlines(list(map(position, at)), lows, highs, colors=hues, lw=0.8 * scale)
    last = [(position(row), row[quantity.column]) for row in rows[-1:]]
    if guesses := predictions(curve, quantity):
        # A memory estimate can lie below the last measurement. Joined, they would show a fall.
        start = [point for point in last if point[1] <= guesses[0][1]]
        xs, ys = map(list, zip(*sorted(start + guesses), strict=True))
        axes.plot(xs, ys, color=colour, alpha=0.75, **_PREDICTED)
    if _ends_early(curve, quantity):
        axes.plot(*last[0], color=colour, zorder=4, ms=10.5 * scale, **_END)


def _has_both_times(curves: Sequence[Curve], medium: Medium) -> bool:
    """On paper, only where they tell different stories."""
    return not medium.is_paper or any(is_launch_bound(row) for c in curves for row in c.rows)


def _size(marker: str) -> float:
    return 3.6 if marker in "sD" else 4.4


def legends(
    panels: Sequence[Panel], quantity: Quantity, style: Style, medium: Medium
) -> dict[str, Legend]:
    curves = [curve for panel in panels for curve in panel.curves]
    drawn = [c for c in curves if _measured(c, quantity) or predictions(c, quantity)]
    rows = [row for curve in curves for row in _marked(curve, quantity)]
    series = {
        c.label: Line2D([], [], color=style.colours[c.series], lw=2, linestyle=style.linestyle(c))
        for c in one_per_label(drawn)
    }
    marked = group_by((c for c in curves if _marked(c, quantity)), lambda curve: curve.label)
    backends = set()
    for label, alike in marked.items():
        own = {(r.get("backend"), style.marker(r)) for c in alike for r in _marked(c, quantity)}
        if medium.is_paper and len(own) == 1:  # It then needs no entry of its own.
            marker = own.pop()[1]
            series[label].set(marker=marker, markersize=_size(marker), linewidth=LINE_WIDTH)
        backends |= {(name, marker) for name, marker in own if name}
    key = {
        name: Line2D([], [], ls="", marker=marker, ms=_size(marker), color=GREY)
        for name, marker in sorted(backends)
    }
    if not all(map(is_checked, rows)):
        key["hollow: unchecked"] = Line2D(
            [], [], ls="", marker="o", ms=4.4, color=GREY, mfc="white"
        )
    if any(_ends_early(curve, quantity) for curve in curves):
        key["last measured"] = Line2D([], [], color=GREY, ms=8, **_END)
    if any(predictions(curve, quantity) for curve in curves):
        key["predicted"] = Line2D([], [], color=GREY, **_PREDICTED)
    times = _times(rows, quantity) if _has_both_times(curves, medium) else {}
    if medium.is_paper:
        return {"Series": series, "Marks": {**times, **key}}
    return {"Series": series, "Time": times, "Backend" if backends else "Marks": key}


def _times(rows: Sequence[Row], quantity: Quantity) -> Legend:
    other = quantity.other_time
    if other is None or not any(map(other.at, rows)):
        return {}
    eager, kernels = (quantity, other) if quantity.is_eager else (other, quantity)

    def line(time: Quantity, colour: ColorType, dot: float = 0) -> Line2D:
        width, size = (LINE_WIDTH, 4.4) if time is quantity else (SECOND_WIDTH, dot)
        return Line2D([], [], color=colour, lw=width, marker="o", ms=size)

    key = {"kernels alone": line(kernels, GREY), "eager call": line(eager, GREY)}
    if any(map(is_launch_bound, rows)):
        key["eager, launch-bound"] = line(eager, paler(GREY), 2.4)
    return key
