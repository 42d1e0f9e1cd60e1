"""The scale, the limits and the ticks of a plot's two axes."""

import math
from collections.abc import Sequence
from itertools import chain, count, pairwise

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sweep.results.report.figure_layout import text_width
from sweep.results.report.panels import Panel
from sweep.results.report.quantity import Quantity
from sweep.results.report.x_axis import format_position, shapes_along

# Predictions may stretch the axis this far past the measurements, and then run off its top.
PREDICTION_HEADROOM = 100
# Where a quantity leaves the choice, values within this factor get a linear axis.
WIDEST_LINEAR = 40


def set_x_axis(axes: Axes, panel: Panel, inches: float, points: float) -> None:
    positions, shapes = panel.positions, shapes_along(panel.x, panel.rows)
    first, last = positions[0], positions[-1]

    def label(at: float) -> str:
        return shapes.get(at) or format_position(panel.x, at)

    steps = {round(b - a, 9) for a, b in pairwise(positions)}
    widest = max(text_width(label(at), points) for at in positions)
    most = min(max(int(inches / (widest + 0.08)), 2), 8)
    share = max(0.04, 0.55 * widest / inches)  # The last label must not leave the page.
    if first <= 0 or (len(positions) > 2 and len(steps) == 1):
        pad = share * (last - first)
        axes.set_xlim(first - pad, last + pad)
        ticks = _apart(positions, positions, most)
    else:
        pad = (last / first) ** share
        axes.set(xscale="log", xlim=(first / pad, last * pad))
        places = list(map(math.log, positions))
        ticks = _apart(positions, places, most) if shapes else _logarithmic_x(positions, most)
    axes.set_xticks(ticks, list(map(label, ticks)))


def _logarithmic_x(positions: Sequence[float], most: int) -> list[float]:
    """Powers of two, counted down from the last. But a few measured values are their own ticks."""
    powers: list[float] = [2**n for n in range(int(positions[-1]).bit_length())]
    powers = [power for power in powers if power >= positions[0]]
    if set(positions) <= set(powers) and len({b // a for a, b in pairwise(positions)}) == 1:
        powers = list(positions)
    elif len(powers) < 3 or (len(positions) <= most and not set(positions) <= set(powers)):
        return _apart(positions, list(map(math.log, positions)), most)
    stride = math.ceil(len(powers) / most)
    return powers[:: -(stride + (stride == 3))][::-1]


def _apart(positions: Sequence[float], places: Sequence[float], most: int) -> list[float]:
    """From the right, those whose labels do not touch."""
    gap, kept = (places[-1] - places[0]) / most, [len(places) - 1]
    for index in reversed(range(len(places) - 1)):
        if places[kept[-1]] - places[index] >= gap:
            kept.append(index)
    return [positions[index] for index in reversed(kept)]


def set_y_axis(
    axes: Axes, quantity: Quantity, values: Sequence[float], guesses: Sequence[float], inches: float
) -> None:
    low, high, most = min(values), max(values), min(max(int(inches / 0.16), 4), 10)
    if quantity.base or (low > 0 and high > WIDEST_LINEAR * low):
        high = min(max([high, *guesses]), high * PREDICTION_HEADROOM)
        pad = max((high / low) ** 0.06, math.sqrt(5 * low / high))
        low, high = low / pad, high * pad
        axes.set_yscale("log")
        ticks = _logarithmic_y(low, high, quantity.base or 10, most)
    else:
        # From zero, so that heights compare, unless that would hide every difference.
        low = low if low < 0 or 0.99 * high < low < high else 0
        pad = 0.08 * (high - low or 1)
        low, high = low and low - pad, high + pad
        ticks = list(MaxNLocator(min(most, 6), steps=[1, 2, 5, 10]).tick_values(low, high))
    ticks = [tick for tick in ticks if low <= tick <= high]
    axes.set_yticks(ticks, [_y_label(tick, quantity) for tick in ticks])
    axes.set_ylim(low, high)


def _logarithmic_y(low: float, high: float, base: int, most: int) -> list[float]:
    """The closest round values of which there are not too many."""
    powers = range(math.floor(math.log(low, base)), math.ceil(math.log(high, base)) + 1)
    finer = [((1, 2, 5), 1), ((1, 3), 1)] if base == 10 and high < 1000 * low else []
    choices = (
        [f * float(base) ** n for n in powers if n % stride == 0 for f in factors]
        for factors, stride in chain(finer, (((1,), stride) for stride in count(1)))
    )
    return next(some for some in choices if sum(low <= tick <= high for tick in some) <= most)


def _y_label(value: float, quantity: Quantity) -> str:
    """Powers of ten are round in seconds, but not in minutes."""
    if quantity.base == 10 and value >= 1e3:
        return f"{value / 1e3:,.0f} s" if value < 1e8 else f"{value / 1e3:.0e} s".replace("+0", "")
    return quantity.format(value)
