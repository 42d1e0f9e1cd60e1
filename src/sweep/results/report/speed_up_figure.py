"""Draws one series' speed-ups over the others, with a line for each case."""

import math
from itertools import chain

from matplotlib.lines import Line2D

from sweep.results.ratio import TIMES_SIGN
from sweep.results.report.figure_layout import FAINT, INK, FigureLayout, fit, text_width, wrap
from sweep.results.report.medium import SCREEN, Medium
from sweep.results.report.quantity import Quantity
from sweep.results.report.speed_ups import SpeedUps
from sweep.results.report.style import MARKERS, Style

PLOT_WIDTH, WIDEST_LABEL, TEXT_LINE = 4.2, 5.6, 0.12  # inches
BELOW, RIGHT = 0.4, 0.2
MOST_TICKS = 9


def draw_speed_ups(
    speed_ups: SpeedUps, quantity: Quantity, style: Style, medium: Medium = SCREEN
) -> FigureLayout:
    panels = [panel for panel, _ in speed_ups.cases]
    widest = 0.55 * medium.width if medium.width else WIDEST_LABEL
    room = int(widest / text_width("x", medium.small))
    wrapped = [wrap(panel.title, room, 3) for panel in panels]
    labels, tallest = ["\n".join(lines) for lines in wrapped], max(map(len, wrapped))
    left = (
        medium.margin + 1.1 * text_width(max(chain(*wrapped), key=text_width), medium.small) + 0.1
    )
    width = medium.width - left - RIGHT if medium.width else PLOT_WIDTH
    dots = {
        rival.label: [
            (found, line)
            for line, (_, ratios) in enumerate(speed_ups.cases)
            if (found := ratios.get(rival.label))
        ]
        for rival in speed_ups.rivals
    }
    legend = {
        rival.label: Line2D([], [], ls="", marker=MARKERS[index % len(MARKERS)], ms=4.5, color=hue)
        for index, rival in enumerate(speed_ups.rivals)
        for hue in [style.colours[rival.series]]
    }
    subject = fit(speed_ups.subject.label, 2)
    least = TEXT_LINE * tallest
    pitch = least + (0.04 if medium.is_paper else 0.08)
    layout = FigureLayout(
        f"Speed-up of {subject}: {quantity.of} ({quantity.column})",
        {"Over": {f"{'over ' * medium.is_paper}{label}": look for label, look in legend.items()}},
        panels,
        medium,
        width=left + width + RIGHT,
        heights=(least * len(panels) + BELOW, pitch * len(panels) + BELOW),
    )
    axes = layout.axes(left, 0.05, width, layout.body_height - BELOW)
    if medium.is_paper:
        axes.set_xlabel(f"Speed-up of {subject} ({quantity.of})", loc="right")
    axes.set_xscale("log", base=2)
    axes.axvline(1, color=INK, lw=0.8, zorder=1)
    for label, points in dots.items():
        look = legend[label]
        lines = [line for _, line in points]
        axes.hlines(
            lines, [r.low for r, _ in points], [r.high for r, _ in points], look.get_color(), lw=0.8
        )
        values = [found.value for found, _ in points]
        axes.plot(values, lines, ls="", marker=look.get_marker(), ms=4.5, color=look.get_color())

    powers = [0.0, *(math.log2(found.value) for points in dots.values() for found, _ in points)]
    first, last = math.floor(min(powers)), max(math.ceil(max(powers)), 1)
    step = math.ceil((last - first + 1) / min(MOST_TICKS, max(width // 0.4, 2)))
    ticks = [2.0**power for power in range(first, last + 1) if power % step == 0]
    axes.set_xticks(ticks, [f"{tick:g}{TIMES_SIGN}" for tick in ticks])
    axes.set_yticks(range(len(labels)), labels, size=medium.small, color=INK)
    axes.set(xlim=(2 ** (first - 0.1), 2 ** (last + 0.1)), ylim=(len(labels) - 0.5, -0.5))
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(color=FAINT)
    return layout
