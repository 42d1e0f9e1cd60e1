"""The short table that ends a run."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence

from sweep.cli import text
from sweep.cli.installs import describe_installs, installs
from sweep.control.finish import Finished
from sweep.control.status import count_statuses, other_cards
from sweep.core.plan import Plan
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.core.status import FAILURES, Status
from sweep.core.units import format_memory, format_ms
from sweep.planning.causality import causality_note

MOST_CURVES = 40
MOST_FAILURES = 10
_NUMBERS = ["ms", "device_ms", "mem_gb", "rel_err"]
_COLUMNS = ["point_id", "status", "detail", "backend", "rejected", "device", "warnings", *_NUMBERS]


def has_failures(finished: Finished) -> bool:
    failed_gate = any(verdict.outcome == "failed" for verdict in finished.verdicts)
    return failed_gate or not FAILURES.isdisjoint(finished.table["status"].unique().to_pylist())


def summarise(plan: Plan, finished: Finished, advised: Container[str] = ()) -> str:
    """`advised` are the install commands that have been printed already."""
    rows = {row["point_id"]: row for row in finished.table.select(_COLUMNS).to_pylist()}
    labels = text.Labels(plan.points)
    kinds = Counter(kind for row in rows.values() for kind in _warning_kinds(row))
    missing = installs(
        (one["backend"], one["reason"]) for row in rows.values() for one in row["rejected"] or ()
    )
    lines = [
        _longest_points(plan, rows, labels),
        "",
        f"{text.plural(len(plan.points), 'point')}: {text.counts(count_statuses(plan, rows))}",
        *([f"Warnings, explained in the report: {text.counts(kinds)}"] if kinds else []),
        *([text.sentences(note)] if (note := causality_note(plan.points)) else []),
        *other_cards(plan, rows),
        *_failures(plan.points, rows, labels),
        *(text.one_line(f"Gate {v.name} {v.outcome}: {v.message}") for v in finished.verdicts),
        *describe_installs({key: name for key, name in missing.items() if key not in advised}),
    ]
    return "\n".join(lines)


def _warning_kinds(row: Row) -> list[str]:
    """Each once, though a row may have one kind for `ms` and again for `device_ms`."""
    return list(dict.fromkeys(warning["kind"] for warning in row["warnings"] or ()))


def _longest_points(plan: Plan, rows: Mapping[str, Row], labels: text.Labels) -> str:
    """Points without a length each get a line."""
    curves: dict[object, list[Point]] = defaultdict(list)
    for point in plan.points:
        curves[point.curve if point.seq_len else point.id].append(point)
    on_device = plan.metric == "device_ms" and any(row["device_ms"] for row in rows.values())
    metric, time = ("device_ms", "device time") if on_device else ("ms", "time")
    table = [["series", "case", "longest", time, "memory", "rel_err", "backend", "then"]]
    for curve in list(curves.values())[:MOST_CURVES]:
        curve.sort(key=lambda point: point.seq_len)
        reached = max(
            (i for i, p in enumerate(curve) if rows[p.id]["status"] == Status.OK), default=-1
        )
        last = curve[reached]
        measured = _measured(last, rows[last.id], metric) if reached >= 0 else ["", *"----"]
        then = rows[curve[reached + 1].id]["status"] if reached + 1 < len(curve) else ""
        table.append([curve[0].series, labels(curve[0]), *measured, then])
    more = len(curves) - MOST_CURVES
    shown = text.table(text.without_empty_columns(table))
    return shown + (f"\n... and {more:,} more in the report" if more > 0 else "")


def _measured(point: Point, row: Row, metric: str) -> list[str]:
    return [
        text.shape(point.params),
        "" if row[metric] is None else format_ms(row[metric]),
        "" if row["mem_gb"] is None else format_memory(row["mem_gb"]),
        "unchecked" if row["rel_err"] is None else f"{row['rel_err']:.1e}",
        row["backend"],
    ]


def _failures(points: Sequence[Point], rows: Mapping[str, Row], labels: text.Labels) -> list[str]:
    lines = [
        text.one_line(f"{row['status']}: {labels.full(point)} ({point.id}): {row['detail']}")
        for point in points
        if (row := rows[point.id])["status"] in FAILURES
    ]
    more = len(lines) - MOST_FAILURES
    return lines[:MOST_FAILURES] + ([f"... and {more:,} more in the report"] if more > 0 else [])
