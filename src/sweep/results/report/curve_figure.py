"""Draws a quantity against length on logarithmic axes, one plot for each panel."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sweep.core.row import Row
from sweep.core.status import Status
from sweep.core.units import format_size
from sweep.results.order import natural
from sweep.results.ratio import interval
from sweep.results.report.caption import gaps
from sweep.results.report.figure_layout import (
    GREY,
    INDENT,
    SMALL_POINTS,
    FigureLayout,
    Legend,
    fit,
    text_width,
)
from sweep.results.report.panels import Curve, Panel
from sweep.results.report.quantity import Quantity
from sweep.results.report.style import Style
from sweep.results.rows import group_by, length, measured

LEFT, RIGHT, BETWEEN, ABOVE, BELOW = INDENT, 0.25, 0.32, 0.33, 0.55
PLOT_HEIGHT, NOTE_HEIGHT = 2.6, 0.15
PLOT_WIDTHS = {1: 5.2, 2: 3.4, 3: 2.75}  # by the number of columns
MOST_TICKS = 7
MOST_NOTES = 6
# Predictions may stretch the axis this far past the measurements, and then run off its top.
PREDICTION_HEADROOM = 100

_PREDICTED: dict[str, Any] = {"linestyle": (0, (0.1, 2.2)), "dash_capstyle": "round", "lw": 1.3}
_END: dict[str, Any] = {"marker": "o", "ms": 10.5, "mfc": "none", "mew": 0.8, "linestyle": ""}


def draw_curves(panels: Sequence[Panel], quantity: Quantity, style: Style) -> FigureLayout:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    notes = [_notes(panel, style) for panel in panels]
    width = PLOT_WIDTHS[columns]
    step = ABOVE + PLOT_HEIGHT + BELOW + NOTE_HEIGHT * max(map(len, notes))
    layout = FigureLayout(
        quantity.title,
        _legends(panels, quantity, style),
        panels,
        LEFT + columns * width + (columns - 1) * BETWEEN + RIGHT,
        math.ceil(len(panels) / columns) * step,
    )
    limits = _limits(panels, quantity)
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        axes = layout.axes(
            LEFT + column * (width + BETWEEN), row * step + ABOVE, width, PLOT_HEIGHT
        )
        _frame(axes, panel, quantity, limits, width)
        axes.tick_params(labelleft=column == 0)
        for curve in panel.curves:
            _draw(axes, curve, quantity, style)
        _write_notes(axes, notes[index], width)
    return layout


def _frame(
    axes: Axes, panel: Panel, quantity: Quantity, limits: tuple[float, float], width: float
) -> None:
    lengths = sorted({length(row) for row in panel.rows})
    pad = (lengths[-1] / lengths[0]) ** 0.04
    axes.set(xscale="log", yscale="log", xlim=(lengths[0] / pad, lengths[-1] * pad))
    xs, ys = _length_ticks(lengths), _value_ticks(*limits, quantity.base)
    axes.set_xticks(xs, [format_size(x) for x in xs])
    axes.set_yticks(ys, [_tick_label(y, quantity) for y in ys])
    axes.set_ylim(limits)
    axes.minorticks_off()
    axes.grid(True)
    axes.set_xlabel("Sequence length (tokens)")
    title = fit(panel.title, width, 10.5)
    axes.text(0, 1.03, title, transform=axes.transAxes, size=9.5, weight="bold")
    if text_width(title, 10.5) + text_width(panel.case) < width:
        axes.text(1, 1.03, panel.case, transform=axes.transAxes, ha="right", color=GREY)


def _length_ticks(lengths: Sequence[int]) -> list[int]:
    """Powers of two, counted down from the longest: the measured ones, if evenly spaced."""
    powers = [2**n for n in range(lengths[-1].bit_length()) if 2**n >= lengths[0]]
    if set(lengths) <= set(powers) and len({b // a for a, b in pairwise(lengths)}) == 1:
        powers = list(lengths)
    elif len(powers) < 3:
        return [lengths[0], lengths[-1]]
    stride = math.ceil(len(powers) / MOST_TICKS)
    return powers[:: -(stride + (stride == 3))][::-1]


def _value_ticks(low: float, high: float, base: int) -> list[float]:
    first, last = math.floor(math.log(low, base)), math.ceil(math.log(high, base))
    factors = (1, 2, 5) if base == 10 and high < 200 * low else (1,)
    stride = math.ceil((last - first) / (MOST_TICKS + 3))
    ticks = (
        f * float(base) ** n for n in range(first, last + 1) if n % stride == 0 for f in factors
    )
    return [tick for tick in ticks if low <= tick <= high]


def _tick_label(value: float, quantity: Quantity) -> str:
    """Powers of ten are round in seconds, but not in minutes."""
    if quantity.base == 10 and value >= 1e3:
        return f"{value / 1e3:,.0f} s" if value < 1e8 else f"{value / 1e3:.0e} s".replace("+0", "")
    return quantity.format(value)


def _limits(panels: Sequence[Panel], quantity: Quantity) -> tuple[float, float]:
    curves = [curve for panel in panels for curve in panel.curves]
    values = [row[quantity.column] for c in curves for row in c.with_value(quantity.column)]
    guesses = [value for curve in curves for _, value in _predictions(curve, quantity)]
    low, high = min(values), min(max(values + guesses), max(values) * PREDICTION_HEADROOM)
    pad = max((high / low) ** 0.06, math.sqrt(5 * low / high))
    return low / pad, high * pad


def _predictions(curve: Curve, quantity: Quantity) -> list[tuple[int, float]]:
    column = quantity.predicted or ""
    skipped = (row for row in curve.rows if row["status"] == Status.SKIPPED)
    return [(length(row), row[column]) for row in skipped if row.get(column, 0) > 0]


def _ends_early(curve: Curve, quantity: Quantity) -> bool:
    return bool(curve.with_value(quantity.column)) and curve.rows[-1]["status"] != Status.OK


def _is_checked(row: Row) -> bool:
    return bool(row.get("checked", "none") != "none")


def _draw(axes: Axes, curve: Curve, quantity: Quantity, style: Style) -> None:
    colour, column = style.colours[curve.series], quantity.column
    rows = curve.with_value(column)
    # NaN breaks the line where a point has no measurement.
    values = [measured(row, column) or math.nan for row in curve.rows]
    lengths = [length(row) for row in curve.rows]
    axes.plot(lengths, values, color=colour, lw=1.4, linestyle=(0, style.dashes(curve)))
    for (marker, checked), alike in group_by(
        rows, lambda r: (style.marker(r), _is_checked(r))
    ).items():
        xs, ys = [length(row) for row in alike], [row[column] for row in alike]
        face = colour if checked else "white"
        size = 3.6 if marker in "sD" else 4.4
        axes.plot(xs, ys, ls="", marker=marker, ms=size, mew=0.9, color=colour, mfc=face, zorder=3)
    if spans := [(length(row), *span) for row in rows if (span := interval(row, column))]:
        at, lows, highs = zip(*spans, strict=True)
        axes.vlines(at, lows, highs, color=colour, lw=0.8)
    last = [(length(row), row[column]) for row in rows[-1:]]
    if guesses := _predictions(curve, quantity):
        # A memory estimate can lie below the last measurement. Joined, they would show a fall.
        start = [point for point in last if point[1] <= guesses[0][1]]
        xs, ys = map(list, zip(*sorted(start + guesses), strict=True))
        axes.plot(xs, ys, color=colour, alpha=0.75, **_PREDICTED)
    if _ends_early(curve, quantity):
        axes.plot(*last[0], color=colour, zorder=4, **_END)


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


def _write_notes(axes: Axes, notes: Sequence[tuple[str, str]], width: float) -> None:
    """Under the plot: no corner inside it is always free of curves."""
    for index, (text, colour) in enumerate(notes):
        y = -(BELOW + 0.04 + index * NOTE_HEIGHT) / PLOT_HEIGHT
        axes.text(
            0,
            y,
            "\N{EM DASH}",
            transform=axes.transAxes,
            size=SMALL_POINTS,
            color=colour,
            weight="bold",
        )
        label = fit(text, width + 0.1, SMALL_POINTS)
        axes.text(0.16 / width, y, label, transform=axes.transAxes, size=SMALL_POINTS)


def _legends(panels: Sequence[Panel], quantity: Quantity, style: Style) -> dict[str, Legend]:
    curves = sorted((c for panel in panels for c in panel.curves), key=lambda c: natural(c.label))
    rows = [row for curve in curves for row in curve.with_value(quantity.column)]
    series = {
        c.label: Line2D([], [], color=style.colours[c.series], lw=2, linestyle=(0, style.dashes(c)))
        for c in curves
        if c.with_value(quantity.column) or _predictions(c, quantity)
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
    if any(_predictions(curve, quantity) for curve in curves):
        key["predicted"] = Line2D([], [], color=GREY, **_PREDICTED)
    return {"Series": series, "Backend" if backends else "Marks": key}
