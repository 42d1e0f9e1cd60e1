"""Draws a quantity against length on logarithmic axes, one plot for each panel."""

import math
from collections.abc import Sequence
from itertools import pairwise

from matplotlib.axes import Axes

from sweep.core.units import format_size
from sweep.results.report.caption import gaps
from sweep.results.report.curve_lines import draw_curve, legends, predictions
from sweep.results.report.figure_layout import (
    GREY,
    INDENT,
    SMALL_POINTS,
    FigureLayout,
    fit,
    text_width,
)
from sweep.results.report.panels import Panel
from sweep.results.report.quantity import Quantity
from sweep.results.report.style import Style
from sweep.results.rows import length

LEFT, RIGHT, BETWEEN, ABOVE, BELOW = INDENT, 0.25, 0.32, 0.33, 0.55
PLOT_HEIGHT, NOTE_HEIGHT = 2.6, 0.15
PLOT_WIDTHS = {1: 5.2, 2: 3.4, 3: 2.75}  # by the number of columns
MOST_TICKS = 7
MOST_NOTES = 6
# Predictions may stretch the axis this far past the measurements, and then run off its top.
PREDICTION_HEADROOM = 100


def draw_curves(panels: Sequence[Panel], quantity: Quantity, style: Style) -> FigureLayout:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    notes = [_notes(panel, style) for panel in panels]
    width = PLOT_WIDTHS[columns]
    step = ABOVE + PLOT_HEIGHT + BELOW + NOTE_HEIGHT * max(map(len, notes))
    layout = FigureLayout(
        quantity.title,
        legends(panels, quantity, style),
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
            draw_curve(axes, curve, quantity, style)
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
    decoding = all(row.get("decode") for row in panel.rows)
    axes.set_xlabel(f"{'Context' if decoding else 'Sequence length'} (tokens)")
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
    columns = [one.column for one in (quantity, quantity.other_time) if one]
    values = [row[name] for name in columns for c in curves for row in c.with_value(name)]
    guesses = [value for curve in curves for _, value in predictions(curve, quantity)]
    low, high = min(values), min(max(values + guesses), max(values) * PREDICTION_HEADROOM)
    pad = max((high / low) ** 0.06, math.sqrt(5 * low / high))
    return low / pad, high * pad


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
