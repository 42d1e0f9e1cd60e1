"""Puts together the page of `--history`: each point against the dates of its runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.errors import InputError
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.results.history import tracks
from sweep.results.report import history_tables
from sweep.results.report.caption import caption
from sweep.results.report.conditions import conditions
from sweep.results.report.figures import Drawing, drawing, numbered
from sweep.results.report.medium import Medium
from sweep.results.report.options import Options
from sweep.results.report.page import Page, filled, write_page
from sweep.results.report.quantity import DEVICE_RATES, quantity_of, rows_to_draw
from sweep.results.report.style import Style
from sweep.results.report.timeline import Group, Timeline, grouped
from sweep.results.rows import (
    is_launch_bound,
    measured,
    mixing_notes,
    parameter,
    parameters,
)
from sweep.results.runs import Run, runs_in
from sweep.results.schema import inferred_array

MOST_ROWS = 50_000
MOST_FIGURES = 18
# A figure has room for so many points on a printed page. A plot's title and dates count as three.
ROOM, PLOT_ROOM = 34, 3


def write_history(
    table: pa.Table,
    folder: Path,
    options: Options,
    *,
    description: str = "",
    whole: pa.Table | None = None,
) -> Path:
    """As `write_report`."""
    options, notices = options.fitted_to(table)
    whole = table if whole is None else whole
    found = runs_in(whole)
    runs = _shown_runs(table, found)
    quantity = quantity_of(options.metric or options.time)
    judged = quantity.time or (options.time if quantity.column in DEVICE_RATES else quantity.column)
    notices += _notices_of_runs(table, found, runs)
    table = table.filter(pc.is_in(table["run_id"], pa.array(runs)))
    rows = rows_to_draw(table, quantity.column)
    drawn = (row for row in rows if row["status"] != Status.OK or measured(row, quantity.column))
    groups = grouped(tracks(drawn, runs, judged, [quantity.column]), options.order)
    timeline = Timeline(runs, groups, quantity, judged)
    figures = _figures(groups)
    notices += _notices_of_points(timeline, figures)
    colours, panels = options.colours_of(whole), [group.panel for group in groups]
    drawings = [
        _drawing(numbered("history", n), timeline, some, colours, options.paper)
        for n, some in enumerate(figures, 1)
    ]
    stated = caption(panels)
    changes = filled([history_tables.changes_table(timeline, colours)])
    setting = filled(
        [history_tables.runs_table(timeline, rows), conditions(panels, Style.of(panels, colours))]
    )
    extent = f"{len(runs):,} run{'s' * (len(runs) > 1)}, {timeline.period}"
    page = Page(
        title=options.title or f"History of {options.title_for(table)}",
        description=f"{extent} {description}".strip(),
        table=table,
        answers=history_tables.answers(timeline),
        basis=f"{history_tables.rule(timeline)} {stated}",
        notices=notices,
        drawings=drawings,
        size=options.size,
        sections=[*changes, *setting],
        for_a_paper=[*(replace(one, note=f"{one.note} {stated}") for one in changes), *setting],
    )
    return write_page(page, folder)


def _shown_runs(table: pa.Table, runs: Mapping[str, Run]) -> dict[str, Run]:
    """The latest that have a date: as many as `MOST_ROWS` allows, and at least two."""
    sizes = {one["values"]: one["counts"] for one in table["run_id"].value_counts().to_pylist()}
    dated = [run for run in runs.values() if run.date and run.id in sizes]
    if not dated:
        raise InputError("--history: no row has a date (started_at). Give runs of sweep's own.")
    totals = accumulate(sizes[run.id] for run in reversed(dated))
    return {run.id: run for run in dated[-max(sum(total <= MOST_ROWS for total in totals), 2) :]}


def _notices_of_runs(
    table: pa.Table, found: Mapping[str, Run], shown: Mapping[str, Run]
) -> Iterator[str]:
    absent = [found[i] for i in table["run_id"].unique().to_pylist() if i not in shown]
    if undated := [run.label for run in absent if not run.date]:
        yield f"Left out for want of a date: {', '.join(undated)}."
    if earlier := len(absent) - len(undated):
        yield (
            f"These are the latest {len(shown):,} of {len(shown) + earlier:,} runs. To go further "
            "back, choose fewer points with --where KEY=VALUE."
        )
    if len(shown) == 1:
        yield "This is one run. For a history, give several, or the folder that holds them."


def _notices_of_points(timeline: Timeline, figures: Sequence[Sequence[Group]]) -> Iterator[str]:
    every = [track for group in timeline.groups for _, track in group.points]
    if not every:
        yield "No point was measured, so there is nothing to draw."
    elif len(timeline.runs) > 1 and all(len(track.rows) == 1 for track in every):
        yield "No point was measured twice on one device, so no change can be found."
    if (drawn := sum(len(group.points) for some in figures for group in some)) < len(every):
        yield (
            f"The figures show {drawn:,} of {len(every):,} points, those of curves that changed "
            "first. Choose others with --where KEY=VALUE."
        )
    yield from mixing_notes(track.latest for track in every)
    if timeline.judged == "ms" and (bound := sum(is_launch_bound(one.latest) for one in every)):
        yield (
            f"{bound:,} of the points are launch-bound, so their ms says little of the kernels. "
            "For those, use --metric device_ms."
        )


def _figures(groups: Sequence[Group]) -> list[list[Group]]:
    """Groups in which something changed come first."""
    figures: list[list[Group]] = []
    free = 0
    for group in sorted(groups, key=lambda group: not group.changes):
        if (needed := len(group.points) + PLOT_ROOM) > free:
            figures.append([])
            free = ROOM
        figures[-1].append(group)
        free -= needed
    return figures[:MOST_FIGURES]


def _drawing(
    stem: str,
    timeline: Timeline,
    groups: Sequence[Group],
    colours: Mapping[str, str],
    paper: Medium,
) -> Drawing:
    # Matplotlib takes most of a second to import.
    from sweep.results.report.history_figure import draw_history

    description = f"{timeline.quantity.title} by date: {'; '.join(g.title for g in groups)}"
    lay_out = partial(draw_history, timeline, groups, colours)
    return drawing(stem, description, lay_out, _data(timeline, groups), paper)


def _data(timeline: Timeline, groups: Sequence[Group]) -> pa.Table:
    every = [(group, track) for group in groups for _, track in group.points]
    names = {name: None for _, track in every for name in parameters(track.latest)}
    changes = {id(change.row): change for group in groups for change in group.changes}
    column = timeline.quantity.column

    def line(group: Group, row: Row) -> Row:
        run, change = timeline.runs[row["run_id"]], changes.get(id(row))
        value = timeline.value(row)
        return (
            {"plot": group.title, "run": run.label, "date": timeline.dates[run.id].isoformat()}
            | {name: row.get(name) for name in ("commit", "run_id", "series", "device")}
            | {name: parameter(row, name) for name in names}
            | {name: row.get(name) for name in ("status", "reused_from")}
            | {column: value}
            | {f"{column}_{end}": value and row.get(f"{column}_{end}") for end in ("low", "high")}
            | {"change": change and timeline.word(change), "lasted": change and change.lasted}
        )

    lines = [line(group, row) for group, track in every for row in (*track.rows, *track.repeats)]
    return pa.table({name: inferred_array([one[name] for one in lines]) for name in lines[0]})
