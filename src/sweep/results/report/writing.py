"""Puts a report together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from sweep.core.status import Status
from sweep.results.gates import Verdict
from sweep.results.report import run_tables
from sweep.results.report.answer import answers
from sweep.results.report.caption import caption
from sweep.results.report.conditions import conditions
from sweep.results.report.figures import draw, draw_speed_up_figures
from sweep.results.report.labels import TWO_TIMES
from sweep.results.report.limits import panels_within_limits
from sweep.results.report.options import Options
from sweep.results.report.page import Page, filled, write_page
from sweep.results.report.panels import Panel
from sweep.results.report.point_tables import PointTables
from sweep.results.report.quantity import MEMORY, STATE, TIMES, quantity_of
from sweep.results.report.scaling_tables import crossovers, reach
from sweep.results.report.speed_up_tables import speed_ups
from sweep.results.report.style import Style
from sweep.results.rows import is_launch_bound, mixing_notes, status_counts

_DEFAULTS = Options()


def write_report(
    table: pa.Table,
    folder: Path,
    options: Options = _DEFAULTS,
    *,
    description: str = "",
    verdicts: Sequence[Verdict] = (),
    whole: pa.Table | None = None,
) -> Path:
    """Returns the page. `whole` is what `table` was chosen from: its series keep their colours."""
    options, notices = options.fitted_to(table)
    if Status.OK not in status_counts(table):
        notices.append("No point is ok, so there is nothing to draw.")
    time, metric = TIMES[options.time], quantity_of(options.metric or options.time)
    panels = panels_within_limits(table, options.x, options.order, metric.column)
    notices += _notices(panels, len(table))
    style = Style.of(panels, options.colours_of(table if whole is None else whole))
    plots = [panel for panel in panels if panel.has_x_axis]
    bars = [panel for panel in panels if not panel.has_x_axis]
    chosen = list(dict.fromkeys((metric, time)))
    paper = options.paper
    drawings = [
        *draw(plots, bars, chosen[:-1], style, paper),
        *draw_speed_up_figures(bars, time, style, paper),
        *draw(
            plots,
            bars,
            [one for one in (time, MEMORY, STATE) if one not in chosen[:-1]],
            style,
            paper,
        ),
    ]
    # Tokens per second say which is fastest as well as the time does.
    ranking = [one for one in (chosen[:1] if metric.time else chosen) if one.better]
    found = answers(panels, ranking)
    stated = caption(panels)
    columns = " and ".join(one.column for one in ranking)
    basis = f"Ranked by {columns}, unless stated. {stated}" if found else stated
    gates = filled([run_tables.gates(verdicts)])
    setting = filled([conditions(panels, style)])
    findings = filled(
        [
            reach(plots, time, style),
            speed_ups(plots, bars, time, style),
            crossovers(plots, time, style),
            *PointTables(plots, bars, style).sections(chosen),
        ]
    )
    records = (run_tables.failures, run_tables.warnings, run_tables.provenance)
    sections = [*setting, *findings, *filled([record(table) for record in records])]
    # In a paper, each table is read alone.
    captioned = [replace(one, note=f"{one.note} {stated}") for one in findings]
    page = Page(
        title=options.title_for(table),
        description=description,
        table=table,
        answers=found,
        basis=basis,
        notices=notices,
        drawings=drawings,
        size=options.size,
        sections=sections,
        for_a_paper=[*setting, *captioned],
        gates=gates,
    )
    return write_page(page, folder)


def _notices(panels: Sequence[Panel], total: int) -> Iterator[str]:
    rows = [row for panel in panels for curve in panel.curves for row in curve.points]
    if len(rows) < total:
        yield (
            f"The answers, figures and tables of times show {len(rows):,} of {total:,} points. "
            "Choose others with: sweep report SOURCE --where KEY=VALUE"
        )
    yield from mixing_notes(rows)
    if bound := sum(map(is_launch_bound, rows)):
        yield f"{bound:,} of the points are launch-bound. {TWO_TIMES}"
