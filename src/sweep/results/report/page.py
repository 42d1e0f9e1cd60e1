"""Writes a page, with its figures and tables beside it as files."""

import base64
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2
import pyarrow as pa

from sweep.core.atomic import replacing, write_text
from sweep.results.report import run_tables
from sweep.results.report.answer import Answer
from sweep.results.report.figures import Drawing
from sweep.results.report.fonts import missing_notice
from sweep.results.report.latex import latex
from sweep.results.report.table import Section, markdown
from sweep.results.rows import status_counts

PAGE, MARKDOWN, LATEX = "index.html", "tables.md", "tables.tex"

_SIGNATURE = '<meta name="generator" content="sweep">'
_DOWNLOAD = re.compile(r'download="([\w-]+\.(?:png|pdf|csv))"')

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Page:
    title: str
    description: str
    table: pa.Table  # the rows that it is about
    answers: Sequence[Answer]
    basis: str  # the conditions under which they hold
    notices: Sequence[str]
    drawings: Sequence[Drawing]
    size: Sequence[float] | None  # that was asked of the PDFs
    sections: Sequence[Section]
    for_a_paper: Sequence[Section]
    gates: Sequence[Section] = ()


def write_page(page: Page, folder: Path) -> Path:
    notices = list(page.notices)
    if missing := {one for drawing in page.drawings for one in drawing.missing}:
        notices.append(missing_notice(missing))  # The tables are not affected, and leave it out.
        log.warning("%s", notices[-1])
    html = _template().render(
        **vars(replace(page, notices=notices)),
        devices=run_tables.some_of(run_tables.distinct(page.table["device"])),
        counts=status_counts(page.table),
    )
    files = {f"{d.stem}.{suffix}": data for d in page.drawings for suffix, data in d.files.items()}
    stale = _figures_of(folder / PAGE) - files.keys()
    for name, data in files.items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(data)
    opening = [page.description, *(one.text for one in page.answers), page.basis, *page.notices]
    write_text(folder / MARKDOWN, markdown(page.title, opening, [*page.gates, *page.sections]))
    write_text(folder / LATEX, latex(page.title, opening, page.for_a_paper))
    write_text(folder / PAGE, html)
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    return folder / PAGE


def is_report(page: Path) -> bool:
    return page.is_file() and _SIGNATURE.encode() in page.read_bytes()


def _figures_of(page: Path) -> set[str]:
    """Those of an earlier report. Left beside a new one, they would pass for its own."""
    return set(_DOWNLOAD.findall(page.read_text("utf-8", "replace"))) if is_report(page) else set()


def filled(sections: Sequence[Section]) -> list[Section]:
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
