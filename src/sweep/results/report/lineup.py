"""Sets the series of bar panels side by side: a line for each case, a column for each series."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import geometric_mean

from sweep.results.order import natural
from sweep.results.report.panels import Curve, Panel
from sweep.results.rows import group_by, measured


def columns(curves: Iterable[Curve]) -> list[Curve]:
    """One curve for each label."""
    by_label = {curve.label: curve for curve in curves}
    return [by_label[label] for label in sorted(by_label, key=natural)]


def lines(
    panels: Sequence[Panel], curves: Sequence[Curve]
) -> Iterator[tuple[Panel, list[Curve | None]]]:
    """Each panel with its own curve for each of `curves`, where it has one."""
    for panel in panels:
        by_label = {curve.label: curve for curve in panel.curves}
        yield panel, [by_label.get(curve.label) for curve in curves]


def subjects(panels: Sequence[Panel], column: str) -> list[Curve]:
    """For each workload and device, the curve whose speed-ups a reader is after.

    That is one on our own kernels, also where it loses; then the one with the most points; then one
    that is named after its backend, and so is no variation of it; then the fastest.
    """

    def rank(curves: Sequence[Curve]) -> tuple[bool, int, bool, float]:
        rows = [curve.rows[0] for curve in curves]
        ours = any(row.get("backend", "").startswith("native") for row in rows)
        named = ours and rows[0]["series"] == rows[0].get("backend")
        return not ours, -len(rows), not named, geometric_mean(row[column] for row in rows)

    timed = (c for panel in panels for c in panel.curves if measured(c.rows[0], column))
    rivals = group_by(timed, lambda c: (c.rows[0]["workload"], c.rows[0].get("device")))
    by_label = (group_by(curves, lambda c: c.label) for curves in rivals.values())
    return [min(group.values(), key=rank)[0] for group in by_label]
