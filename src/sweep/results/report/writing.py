"""Puts a report together and writes its files."""

import base64
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jinja2
import pyarrow as pa

from sweep.core.atomic import replacing, write_text
from sweep.core.errors import InputError
from sweep.core.status import Status
from sweep.results.gates import Verdict
from sweep.results.report import run_tables
from sweep.results.report.figures import draw, draw_speed_up_figures
from sweep.results.report.labels import TWO_TIMES
from sweep.results.report.limits import panels_within_limits
from sweep.results.report.point_tables import PointTables
from sweep.results.report.quantity import MEMORY, TIMES
from sweep.results.report.scaling_tables import crossovers, reach
from sweep.results.report.speed_up_tables import speed_ups
from sweep.results.report.style import Style
from sweep.results.report.table import Section, markdown
from sweep.results.rows import is_launch_bound, mixing_notes, status_counts

PAGE, TABLES = "index.html", "tables.md"

_SIGNATURE = '<meta name="generator" content="sweep">'
_DOWNLOAD = re.compile(r'download="([\w-]+\.(?:png|pdf|csv))"')


def write_report(
    table: pa.Table,
    folder: Path,
    *,
    metric: str = "ms",
    title: str = "",
    description: str = "",
    verdicts: Sequence[Verdict] = (),
) -> Path:
    """Returns the page. Without a `title`, it is named after the rows' experiments."""
    if metric not in TIMES:
        raise InputError(f"metric: {metric!r} is not one of {', '.join(TIMES)}")
    title = title or run_tables.some_of(run_tables.distinct(table["experiment"])) or "Results"
    counts = status_counts(table)
    notices = []
    if table[metric].null_count == len(table) > table["ms"].null_count:
        notices.append(f"No row has {metric}, so the times here are ms.")
        metric = "ms"
    if Status.OK not in counts:
        notices.append("No point is ok, so there is nothing to draw.")
    panels = panels_within_limits(table)
    if (shown := sum(len(panel.rows) for panel in panels)) < len(table):
        notices.append(
            f"The figures and the tables of times show {shown:,} of {len(table):,} points. "
            "Choose others with: sweep report SOURCE --where KEY=VALUE"
        )
    notices += mixing_notes(row for panel in panels for row in panel.rows)
    if bound := sum(is_launch_bound(row) for panel in panels for row in panel.rows):
        notices.append(f"{bound:,} of the points are launch-bound. {TWO_TIMES}")
    style, time = Style.of(panels), TIMES[metric]
    plots = [panel for panel in panels if panel.has_length_axis]
    bars = [panel for panel in panels if not panel.has_length_axis]
    drawings = [
        *draw_speed_up_figures(bars, time, style),
        *draw(plots, bars, (time, MEMORY), style),
    ]
    gates = _filled([run_tables.gates(verdicts)])
    sections = _filled(
        [
            reach(plots, time, style),
            speed_ups(plots, bars, time, style),
            crossovers(plots, time, style),
            *PointTables(plots, bars, time, style).sections(),
            run_tables.failures(table),
            run_tables.warnings(table),
            run_tables.provenance(table),
        ]
    )
    page = _template().render(
        title=title,
        description=description,
        devices=run_tables.some_of(run_tables.distinct(table["device"])),
        counts=counts,
        notices=notices,
        gates=gates,
        drawings=drawings,
        sections=sections,
    )
    files = {f"{d.stem}.{suffix}": data for d in drawings for suffix, data in d.files.items()}
    stale = _figures_of(folder / PAGE) - files.keys()
    for name, data in files.items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(data)
    write_text(folder / TABLES, markdown(title, [description, *notices], [*gates, *sections]))
    write_text(folder / PAGE, page)
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    return folder / PAGE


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
