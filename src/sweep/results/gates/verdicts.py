"""Holds a gate's readings against its bounds, and puts the outcome into words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from sweep.core.gate import Gate
from sweep.core.row import Row
from sweep.results.gates.obstacles import in_words, obstacle, passed_over
from sweep.results.gates.readings import Gap, Reading, geometric_means, matches, read
from sweep.results.rows import PointName, format_point, group_by, point_names, to_rows

Outcome = Literal["passed", "failed", "not evaluated"]

_NEEDED = ("run_id", "series", "workload", "case_name", "status", "backend", "rejected", "device")


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: Outcome
    message: str


def evaluate(gates: Sequence[Gate], table: pa.Table) -> list[Verdict]:
    if not gates:
        return []
    rows = to_rows(table, [*_NEEDED, *(n for gate in gates for n in (gate.column, *gate.where))])
    by_series = group_by(rows, lambda row: str(row["series"]))
    return [Verdict(gate.name, *_judge(gate, by_series)) for gate in gates]


def _judge(gate: Gate, by_series: Mapping[str, list[Row]]) -> tuple[Outcome, str]:
    for name in (*gate.series, *gate.relative_to):
        if name not in by_series:
            return "failed", f"the series {name} has no point"
    names = gate.series or [name for name in by_series if name not in gate.relative_to]
    chosen = {name: [row for row in by_series[name] if matches(gate, row)] for name in names}
    obstacles = {name: obstacle(gate, name, by_series[name]) for name in gate.relative_to}
    if any(obstacles.values()):
        return "not evaluated", in_words(obstacles.values())
    obstacles = {n: obstacle(gate, n, chosen[n]) or passed_over(gate, by_series[n]) for n in names}
    able = [name for name in names if chosen[name] and not obstacles[name]]
    results = [result for name in able for result in read(gate, name, by_series)]
    gaps = [result for result in results if isinstance(result, Gap) and not result.excused]
    excused = [result for result in results if isinstance(result, Gap) and result.excused]
    readings = [result for result in results if isinstance(result, Reading)]
    if gate.reduce == "geomean":
        readings = [] if gaps else geometric_means(readings)
    broken = [reading for reading in readings if not _holds(gate, reading)]
    axes = {axis for name in names for axis in point_names(by_series[name])}
    shown = [n for n in point_names([r for s in names for r in by_series[s]]) if n in axes]
    if broken:
        count = f"{len(broken)} of {len(results)} points fail" if gate.reduce == "each" else ""
        return "failed", _describe(gate, broken, shown, count)
    if any(obstacles.values()):
        rest = "; it holds for the rest" if readings and not gaps else ""
        return "not evaluated", in_words(obstacles.values()) + rest
    if gaps:
        count = f"{len(gaps)} of {len(results)} points cannot be judged"
        return "failed", f"{gaps[0].cause} at {_place(gaps[0].row, shown)}; {count}"
    if unmatched := [name for name in gate.series if not chosen[name]]:
        return "failed", f"it matches no point of {unmatched[0]}"
    judged = {reading.row["series"] for reading in readings}
    if unjudged := [name for name in able if name not in judged]:
        causes = [gap.cause for gap in excused if gap.row["series"] == unjudged[0]]
        cause = causes[0] if causes else "no curve spans a doubling of the length"
        return "failed", f"no point of {unjudged[0]} can be judged: {cause}"
    if not readings:
        return "failed", "it matches no point"
    counts = [f"the worst of {len(readings)} points"] * (
        gate.reduce == "each" and len(readings) > 1
    )
    if excused:
        first = f"{excused[0].cause} at {_place(excused[0].row, shown)}"
        counts.append(f"{len(excused)} left out ({first})")
    return "passed", _describe(gate, readings, shown, "; ".join(counts))


def _holds(gate: Gate, reading: Reading) -> bool:
    """The slack does not add to a margin that the ratio already gives: the larger one counts."""
    low = -math.inf if gate.min is None else gate.min
    high = math.inf if gate.max is None else gate.max
    value, base = reading.value, reading.base
    if base is None:
        return low - gate.slack <= value <= high + gate.slack
    above = reading.bounded >= low or (gate.slack > 0 and value >= max(low, 1) * base - gate.slack)
    below = reading.bounded <= high or (
        gate.slack > 0 and value <= min(high, 1) * base + gate.slack
    )
    return above and below


def _describe(
    gate: Gate, readings: Sequence[Reading], shown: Sequence[PointName], count: str
) -> str:
    """One line on the reading that is nearest to a bound, or furthest past it."""

    def excess(reading: Reading) -> float:
        over = -math.inf if gate.max is None else reading.bounded - gate.max
        return over if gate.min is None else max(over, gate.min - reading.bounded)

    worst = max(readings, key=excess)
    text = f"{gate.column} of {worst.row['series']} is {worst.bounded:.5g}"
    if worst.base is not None:
        rival = "the best of " * (len(gate.relative_to) > 1) + ", ".join(gate.relative_to)
        base = "at half the length" if gate.per_doubling else f"of {rival}"
        text += f" times that {base} ({worst.value:.4g} against {worst.base:.4g})"
    if gate.reduce == "geomean":
        text += f" in the geometric mean of {worst.points} points"
    else:
        text += f" at {_place(worst.row, shown)}"
    limits = {"min": gate.min, "max": gate.max, "slack": gate.slack or None}
    bounds = ", ".join(f"{key} {value:g}" for key, value in limits.items() if value is not None)
    return "; ".join(filter(None, (text, bounds, count)))


def _place(row: Row, shown: Sequence[PointName]) -> str:
    point = format_point(row, shown)
    return " ".join(filter(None, (row.get("case_name"), point))) or "its only point"
