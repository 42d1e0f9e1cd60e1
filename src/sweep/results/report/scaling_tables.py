"""The tables of how curves scale: their reach and exponents, and where they cross."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from sweep.core.units import format_memory
from sweep.results.curves import LENGTH, position, x_of
from sweep.results.ratio import LEAST_DIFFERENCE
from sweep.results.report.caption import gaps
from sweep.results.report.labels import NO_INTERVALS, NONE, panel_cell, series_cell, time_cell
from sweep.results.report.panels import Curve, Panel
from sweep.results.report.quantity import TIMES, Quantity, times_for
from sweep.results.report.scaling import (
    FIT_SPAN,
    WIDEST_MARGIN,
    comparable,
    crossover,
    exponent,
    ratios,
)
from sweep.results.report.style import Style
from sweep.results.report.table import Cell, Section, Table, cells
from sweep.results.report.x_axis import format_estimate, format_position
from sweep.results.rows import derived, measured


def reach(plots: Sequence[Panel], time: Quantity, style: Style) -> Section:
    x = plots[0].x if plots else LENGTH
    note = (
        f"Each curve's last measured point. The exponent is the slope of time against {x} "
        f"over the last factor of {FIT_SPAN} (or the last three points), with its 95% interval: 1 "
        f"is linear and 2 quadratic. It is left out if that is wider than ± {WIDEST_MARGIN}."
    )
    if x == LENGTH and any(derived(row) for panel in plots for row in panel.rows):
        note += (
            " The slope includes what is worked out for each point: at a constant number of tokens "
            "a batch, a linear layer has 0 and a quadratic one 1."
        )
    header = cells(
        *("Case", "Series", "For", "Longest" if x == LENGTH else f"Last {x}", "Time", "Memory"),
        *("Exponent", "Fitted on", "Not measured"),
    )
    rows = [
        [panel_cell(panel), series_cell(curve, style), *line, Cell(gaps(curve))]
        for panel in plots
        for curve in panel.curves
        for line in _reaches(curve, time)
    ]
    table = Table(header, "lllrrrrll", rows).without_empty(8).without_empty(2)
    return Section("Reach and scaling", note, [table])


def crossovers(plots: Sequence[Panel], time: Quantity, style: Style) -> Section:
    note = (
        "Where the lead changes for the last time. The estimate is interpolated. The change "
        "lies between the two measured points given: at each, the intervals are apart and the "
        f"times differ by more than {LEAST_DIFFERENCE:.0%}."
    )
    header = cells("Case", "Series", "Overtakes", "For", "Near", "Behind at", "Ahead from", "")
    rows = [
        [panel_cell(panel), *line]
        for panel in plots
        for one, other in combinations(panel.curves, 2)
        if comparable(one, other)
        for line in _crossings(one, other, time, style)
    ]
    return Section("Crossovers", note, [Table(header, "llllrrrl", rows).without_empty(3)])


def _reaches(curve: Curve, chosen: Quantity) -> Iterator[list[Cell]]:
    fit = exponent(curve, chosen.column)
    times = times_for(curve.between(fit.first, fit.last) if fit else (), chosen)
    for time in times:
        yield [time_cell(time, times), *_longest(curve, time), *_exponent(curve, time)]


def _at(curve: Curve, value: float) -> str:
    return format_position(x_of(curve.rows[0]), value)


def _longest(curve: Curve, time: Quantity) -> list[Cell]:
    rows = curve.with_value(time.column)
    if not rows:
        return [NONE] * 3
    last, memory = rows[-1], measured(rows[-1], "mem_gb")
    found = cells(_at(curve, position(last)), time.format(last[time.column]))
    return [*found, Cell(format_memory(memory)) if memory else NONE]


def _exponent(curve: Curve, time: Quantity) -> list[Cell]:
    if (fit := exponent(curve, time.column)) is None:
        return [Cell(NONE.text, "only one point" if curve.with_value(time.column) else ""), NONE]
    span = Cell(f"{_at(curve, fit.first)} to {_at(curve, fit.last)}")
    if fit.objection:
        return [Cell(NONE.text, fit.objection), span]
    return [Cell(f"{fit.value:z.2f}", f"± {fit.margin:.2f}"), span]


def _crossings(one: Curve, other: Curve, chosen: Quantity, style: Style) -> Iterator[list[Cell]]:
    """The kernels may cross where the eager calls do not, and the other way round."""
    by_time = {time: crossover(one, other, time.column) for time in TIMES.values()}
    known = list(filter(None, by_time.values()))
    around = (r for c in known for v in (one, other) for r in v.between(c.behind_at, c.ahead_from))
    times = times_for(around, chosen)
    for time in times:
        if found := by_time[time]:
            numbers = [
                Cell(format_estimate(x_of(one.rows[0]), found.near)),
                *cells(_at(one, found.behind_at), _at(one, found.ahead_from)),
                Cell(aside="" if found.has_intervals else NO_INTERVALS),
            ]
        elif len(times) > 1:
            shared = ratios(one, other, time.column)
            why = "no clear change of lead" if shared else f"one of them has no {time.column}"
            found, numbers = known[0], [NONE, NONE, NONE, Cell(aside=why)]
        else:
            continue
        names = (series_cell(curve, style) for curve in (found.winner, found.loser))
        yield [*names, time_cell(time, times), *numbers]
