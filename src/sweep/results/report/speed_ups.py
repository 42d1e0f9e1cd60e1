"""Works out one series' speed-ups over the others in bar panels, case by case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from sweep.results.ratio import Ratio, ratio
from sweep.results.report.panels import Curve, Panel, one_per_label
from sweep.results.report.scaling import comparable
from sweep.results.rows import backend_of, group_by


@dataclass(frozen=True)
class SpeedUps:
    subject: Curve
    rivals: Sequence[Curve]
    # For each case, by the label of each rival that has a point there. None unless both are timed.
    cases: Sequence[tuple[Panel, dict[str, Ratio | None]]]


def timed(panels: Sequence[Panel], column: str) -> Iterator[Curve]:
    return (curve for panel in panels for curve in panel.curves if curve.with_value(column))


def find_speed_ups(panels: Sequence[Panel], column: str) -> list[SpeedUps]:
    """One for each workload and device on which two series were timed at the same point."""
    groups = group_by(
        timed(panels, column), lambda c: (c.rows[0]["workload"], c.rows[0].get("device"))
    )
    found = (_over_rivals(_subject(curves, column), panels, column) for curves in groups.values())
    return [one for one in found if one.rivals]


def _subject(curves: Sequence[Curve], column: str) -> Curve:
    """One on our own kernels, also where it loses. Else the fastest of those with most points."""

    def rank(alike: Sequence[Curve]) -> tuple[bool, int, float]:
        rows = [curve.rows[0] for curve in alike]
        backends = (backend_of(row["workload"], row.get("backend", "")) for row in rows)
        ours = any(backend and backend.is_ours for backend in backends)
        return not ours, -len(rows), 0 if ours else geometric_mean(row[column] for row in rows)

    by_label = group_by(curves, lambda curve: curve.label)
    return min((by_label[one.label] for one in one_per_label(curves)), key=rank)[0]


def _over_rivals(subject: Curve, panels: Sequence[Panel], column: str) -> SpeedUps:
    cases, rivals = [], []
    for panel in panels:
        own = next((curve for curve in panel.curves if curve.label == subject.label), None)
        if own is None:
            continue
        others = [c for c in panel.curves if c is not own and comparable(subject, c)]
        ratios = {other.label: ratio(other.rows[0], own.rows[0], column) for other in others}
        cases.append((panel, ratios))
        rivals += [other for other in others if ratios[other.label]]
    return SpeedUps(subject, one_per_label(rivals), cases)
