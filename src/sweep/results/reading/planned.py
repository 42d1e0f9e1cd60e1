"""Completes a run's rows from its plan."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.plan import Plan
from sweep.core.row import SCHEMA
from sweep.core.run_folder import RunFolder
from sweep.core.status import Status
from sweep.results.reading.conversion import to_table, with_axes_apart
from sweep.results.schema import combine
from sweep.results.series_order import with_order
from sweep.workloads.identity import identity

LABELS = ("series", "case_name", "derived")
Labels = tuple[str, str | None, tuple[str, ...] | None]


def against_plan(run: RunFolder, read_rows: Callable[[RunFolder], pa.Table]) -> pa.Table:
    """Adds a `pending` row for each point that has none.

    Labels come from the plan, so that a series stays one curve when it is renamed, or gets a
    formula, as its run grows. So does `code_hash`, where the run's code has since gained files
    that the row did not use.
    """
    text = ""
    with suppress(UnicodeError):  # Before the rows, since decoding holds it in memory twice.
        text = run.plan_file.read_text("utf-8-sig")
    rows = read_rows(run)
    pa.default_memory_pool().release_unused()
    ids = rows["point_id"].to_pylist()
    labels: dict[str, Labels | None] = dict.fromkeys(ids)
    plan = _plan_without(run, text, labels)
    del text
    for place, name in enumerate(LABELS):
        written = rows[name].to_pylist()
        planned = [
            old if (own := labels[key]) is None else own[place]
            for key, old in zip(ids, written, strict=True)
        ]
        field = rows.schema.field(name)
        rows = rows.set_column(
            rows.schema.get_field_index(name), field, pa.array(planned, field.type)
        )
    if plan.earlier_code_hashes:
        earlier = pc.is_in(rows["code_hash"], pa.array(plan.earlier_code_hashes))
        hashes = pc.if_else(earlier, plan.code_hash, rows["code_hash"])
        rows = rows.set_column(rows.schema.get_field_index("code_hash"), "code_hash", hashes)
    known = {"status": Status.PENDING.value, "code_hash": plan.code_hash, "image": plan.image}
    pending = [with_axes_apart(identity(plan, point) | known) for point in plan.points]
    return with_order(combine([rows, to_table(pending)]), list(plan.definitions))


def _plan_without(run: RunFolder, text: str, done: dict[str, Labels | None]) -> Plan:
    """Keeps only the labels of finished points, in `done`: a million would fill a gigabyte."""
    distinct: dict[Labels, Labels] = {}

    def unless_done(item: dict[str, Any]) -> dict[str, Any] | None:
        if "case_name" not in item or item["id"] not in done:
            return item
        derived = tuple(sorted(item.get("formulas") or ())) or None
        labels = (item["series"], item["case_name"], derived)
        done[item["id"]] = distinct.setdefault(labels, labels)
        return None

    try:
        data = json.loads(text, object_hook=unless_done)
        if data["schema"] <= SCHEMA:
            return Plan.from_json(data | {"points": filter(None, data["points"])})
    except (ValueError, KeyError, TypeError):
        pass  # `read_plan` says what is wrong with it.
    return run.read_plan()
