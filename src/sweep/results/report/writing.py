"""Puts a report together and writes its files."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import jinja2
import pyarrow as pa

from sweep.core.atomic import replacing, write_text
from sweep.core.status import Status
from sweep.results.gates import Verdict
from sweep.results.order import groups, natural
from sweep.results.report import run_tables
from sweep.results.report.answer import answers
from sweep.results.report.caption import caption
from sweep.results.report.conditions import conditions
from sweep.results.report.figures import draw, draw_speed_up_figures
from sweep.results.report.labels import TWO_TIMES
from sweep.results.report.latex import latex
from sweep.results.report.limits import panels_within_limits
from sweep.results.report.options import Options
from sweep.results.report.panels import Panel
from sweep.results.report.point_tables import PointTables
from sweep.results.report.quantity import MEMORY, STATE, TIMES, quantity_of
from sweep.results.report.scaling_tables import crossovers, reach
from sweep.results.report.sheet import TEXT_WIDTH, Sheet
from sweep.results.report.speed_up_tables import speed_ups
from sweep.results.report.style import Style, series_colours
from sweep.results.report.table import Section, markdown
from sweep.results.rows import is_launch_bound, mixing_notes, status_counts, to_rows

PAGE, MARKDOWN, LATEX = "index.html", "tables.md", "tables.tex"

_DEFAULTS = Options()
_SIGNATURE = '<meta name="generator" content="sweep">'
_DOWNLOAD = re.compile(r'download="([\w-]+\.(?:png|pdf|csv))"')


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
    title = options.title or run_tables.some_of(run_tables.distinct(table["experiment"]))
    title = title or "Results"
    options, notices = options.fitted_to(table)
    counts = status_counts(table)
    if Status.OK not in counts:
        notices.append("No point is ok, so there is nothing to draw.")
    time, metric = TIMES[options.time], quantity_of(options.metric or options.time)
    panels = panels_within_limits(table, options.x, options.order, metric.column)
    notices += _notices(panels, len(table))
    style = Style.of(panels, _colours(table if whole is None else whole, options))
    plots = [panel for panel in panels if panel.has_x_axis]
    bars = [panel for panel in panels if not panel.has_x_axis]
    chosen = list(dict.fromkeys((metric, time)))
    paper = Sheet(options.title, *options.size or (TEXT_WIDTH, None))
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
    gates = _filled([run_tables.gates(verdicts)])
    setting = _filled([conditions(panels, style)])
    findings = _filled(
        [
            reach(plots, time, style),
            speed_ups(plots, bars, time, style),
            crossovers(plots, time, style),
            *PointTables(plots, bars, style).sections(chosen),
        ]
    )
    records = (run_tables.failures, run_tables.warnings, run_tables.provenance)
    sections = [*setting, *findings, *_filled([record(table) for record in records])]
    page = _template().render(
        title=title,
        description=description,
        devices=run_tables.some_of(run_tables.distinct(table["device"])),
        counts=counts,
        answers=found,
        stated=basis,
        notices=notices,
        size=options.size,
        gates=gates,
        drawings=drawings,
        sections=sections,
    )
    files = {f"{d.stem}.{suffix}": data for d in drawings for suffix, data in d.files.items()}
    stale = _figures_of(folder / PAGE) - files.keys()
    for name, data in files.items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(data)
    opening = [description, *(answer.text for answer in found), basis, *notices]
    write_text(folder / MARKDOWN, markdown(title, opening, [*gates, *sections]))
    # In a paper, each table is read alone.
    captioned = [replace(one, note=f"{one.note} {stated}") for one in findings]
    write_text(folder / LATEX, latex(title, opening, [*setting, *captioned]))
    write_text(folder / PAGE, page)
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    return folder / PAGE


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


def _colours(table: pa.Table, options: Options) -> dict[str, str]:
    first, _ = groups(table, ["series"])
    ranks = {name: rank for rank, name in enumerate(options.order)}
    rows = to_rows(table.take(first), ("series", "workload", "requested", "module"))
    rows.sort(key=lambda row: (ranks.get(row["series"], len(ranks)), natural(row["series"])))
    return series_colours(rows, options.colors)


def is_report(page: Path) -> bool:
    return page.is_file() and _SIGNATURE.encode() in page.read_bytes()


def _figures_of(page: Path) -> set[str]:
    """Those of an earlier report. Left beside a new one, they would pass for its own."""
    return set(_DOWNLOAD.findall(page.read_text("utf-8", "replace"))) if is_report(page) else set()


def _filled(sections: Sequence[Section]) -> list[Section]:
    trimmed = (replace(s, tables=[table for table in s.tables if table.rows]) for s in sections)
    return [section for section in trimmed if section.tables]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template("page.html.jinja")
