"""The tables that record how a run went: gates, failures, warnings and provenance.

They cover every row, however many, so they group in Arrow and look at one row of each group.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.module_axes import MODULE_AXES
from sweep.core.point import LENGTH_PARAMS
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.results.gates import Verdict
from sweep.results.order import Integers, groups, natural
from sweep.results.report.table import Cell, Section, Table, cells
from sweep.results.rows import PointName, format_point, group_by, point_names, to_rows
from sweep.results.runs import MINUTE, runs_in
from sweep.workloads.catalog import PARAMETER_COLUMNS

MOST_NAMES = 6
MOST_RUNS = 24
LONGEST_TEXT = 600
# Of the rows that are not ok, those of the gravest statuses are listed, up to this many.
MOST_READ = 5000
_STATUS_ORDER = [status.value for status in Status]


def distinct(column: pa.ChunkedArray) -> list[str]:
    return sorted(pc.unique(column).drop_null().to_pylist(), key=natural)


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more


def gates(verdicts: Sequence[Verdict]) -> Section:
    rows = [[Cell(v.name), Cell(v.outcome, tone=v.outcome), Cell(v.message)] for v in verdicts]
    return Section("Gates", "", [Table(cells("Gate", "Outcome", "Finding"), "llp", rows)])


def failures(table: pa.Table) -> Section:
    places = np.asarray(
        pc.index_in(table["status"], pa.array(_STATUS_ORDER)).fill_null(len(_STATUS_ORDER))
    )
    failed = np.flatnonzero(places)
    listed = failed[np.argsort(places[failed], kind="stable")][:MOST_READ]
    rows = _read(table, listed, "detail")
    names = _point_names(table) if rows else []
    alike = group_by(
        rows, lambda r: (r["status"], r["series"], _without_numbers(r.get("detail", "")))
    )
    lines = [
        [Cell(status, tone=status), Cell(series), *_summary(some, some[0].get("detail", ""), names)]
        for (status, series, _), some in alike.items()
    ]
    header = cells("Status", "Series", "Points", "First at", "Detail there")
    note = _limit_note(len(failed))
    return Section("Failures and points not measured", note, [Table(header, "llrpp", lines)])


def warnings(table: pa.Table) -> Section:
    warned = np.flatnonzero(pc.list_value_length(table["warnings"]).fill_null(0))
    names = _point_names(table) if len(warned) else []
    found = [
        row | {"kind": warning["kind"] or "", "message": warning["message"] or ""}
        for row in _read(table, warned[:MOST_READ], "warnings")
        for warning in row["warnings"]
        if warning
    ]
    alike = group_by(
        found, lambda row: (row["kind"], row["series"], _without_numbers(row["message"]))
    )
    lines = [
        [Cell(kind, tone="warning"), Cell(series), *_summary(some, some[0]["message"], names)]
        for (kind, series, _), some in sorted(alike.items())
    ]
    header = cells("Kind", "Series", "Points", "First at", "Message there")
    return Section("Warnings", _limit_note(len(warned)), [Table(header, "llrpp", lines)])


def provenance(table: pa.Table) -> Section:
    runs, tables = runs_in(table), []
    for run in list(runs.values())[-MOST_RUNS:]:
        rows = table.select(_PROVENANCE).filter(pc.field("run_id") == run.id)
        sources = [runs[i].label if i in runs else i for i in distinct(rows["reused_from"])]
        facts = _facts(rows) | {"Reused from": some_of(sources), "Id": run.id}
        lines = [cells(name, text) for name, text in facts.items() if text]
        tables.append(Table(cells("Run", run.label), "lp", lines))
    note = f"The latest {len(tables)} of {len(runs)} runs." if len(runs) > len(tables) else ""
    return Section("Provenance", note, tables)


_LISTED = {
    "Experiment": "experiment",
    "Name": "run_name",
    "Tag": "tag",
    "Device": "device",
    "Hosts": "host",
    "Jobs": "job_id",
    "Image": "image",
    "Code": "code_hash",
    "Commit": "commit",
    "Backends": "backend",
    "Kernels from": "kernel_origin",
    "Cache": "cache_mode",
}
_PROVENANCE = [
    *_LISTED.values(),
    "run_id",
    "reused_from",
    "versions",
    "started_at",
    "status",
    "checked",
    "rel_err",
]


def _facts(rows: pa.Table) -> dict[str, str]:
    facts = {label: some_of(distinct(rows[column])) for label, column in _LISTED.items()}
    pairs = rows["versions"].cast(
        pa.list_(pa.struct([("key", pa.string()), ("value", pa.string())]))
    )
    found = pc.list_flatten(pairs).flatten()
    facts["Versions"] = ", ".join(distinct(pc.binary_join_element_wise(*found, " ")))
    if times := [time for time in pc.min_max(rows["started_at"]).as_py().values() if time]:
        spans = dict.fromkeys(f"{time:{MINUTE}}" for time in times)
        facts["Measured"] = f"{' to '.join(spans)} UTC"
    timed = rows.select(["checked", "rel_err"]).filter(pc.equal(rows["status"], Status.OK.value))
    kinds = pc.value_counts(timed["checked"].fill_null("none")).to_pylist()
    facts["Checked"] = ", ".join(sorted(f"{k['values']}: {k['counts']}" for k in kinds))
    if (worst := pc.max(timed["rel_err"]).as_py()) is not None:
        facts["Checked"] += f"; the largest rel_err of an ok point is {worst:.2g}"
    return facts


def _read(table: pa.Table, indices: Integers, *columns: str) -> list[Row]:
    return to_rows(table.take(indices), ("series", "workload", "case_name", "status", *columns))


def _point_names(table: pa.Table) -> list[PointName]:
    first, _ = groups(
        table, (n for n in (*PARAMETER_COLUMNS, MODULE_AXES) if n not in LENGTH_PARAMS)
    )
    evenly = first[:: len(first) // MOST_READ + 1]
    return point_names(_read(table, evenly))


def _without_numbers(text: str) -> str:
    """Equal for messages that differ only in their numbers."""
    return re.sub(r"\d[\d.,e+]* ?(ms|min|s|h|days|[KMGT]i?B?)?\b", "", text)


def _summary(rows: Sequence[Row], text: str, names: Sequence[PointName]) -> list[Cell]:
    place = Cell(format_point(rows[0], names), rows[0].get("case_name", ""))
    cut = text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…"
    return [Cell(f"{len(rows):,}"), place, Cell(cut)]


def _limit_note(count: int) -> str:
    return f"Only {MOST_READ:,} of these {count:,} rows are listed." if count > MOST_READ else ""
