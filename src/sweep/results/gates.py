"""Evaluates a run's gates. None passes on nothing."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Literal

import pyarrow as pa

from sweep.backends import NEEDS_GPU
from sweep.backends.shared.backend import NEEDS_CAPABILITY
from sweep.core.gate import Gate
from sweep.core.row import COLUMNS, Row
from sweep.core.status import Status
from sweep.results.pairing import counterparts
from sweep.results.rows import distinguishing_names, format_point, group_by, module_axes, to_rows

Outcome = Literal["passed", "failed", "not evaluated"]

HIGHER_IS_BETTER = ("tflops", "gbps", "roofline_fraction", "cosine")
# A baseline with one of these statuses is not the best at its point. With any other, it might be.
NEVER_THE_BEST = (Status.OOM, Status.TIMEOUT, Status.SKIPPED, Status.UNSUPPORTED)
_NEEDED = ("run_id", "series", "workload", "case_name", "status", "backend", "rejected", "device")


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: Outcome
    message: str


@dataclass(frozen=True)
class _Reading:
    row: Row
    value: float
    best: float | None = None  # of `relative_to`
    points: int = 1  # more for a geometric mean

    @property
    def bounded(self) -> float:
        """The number that the gate's bounds apply to."""
        if self.best is None:
            return self.value
        return self.value / self.best if self.best else math.inf if self.value else 1.0


@dataclass(frozen=True)
class _Gap:
    row: Row
    cause: str


@dataclass(frozen=True)
class _Obstacle:
    subject: str  # a series, a backend or a column
    need: str  # "needs an NVIDIA GPU"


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
    chosen = {name: [row for row in by_series[name] if _matches(gate, row)] for name in names}
    obstacles = {name: _obstacle(gate, name, by_series[name]) for name in gate.relative_to}
    if any(obstacles.values()):
        return "not evaluated", _in_words(obstacles.values())
    obstacles = {
        n: _obstacle(gate, n, chosen[n]) or _passed_over(gate, by_series[n]) for n in names
    }
    able = [name for name in names if chosen[name] and not obstacles[name]]
    results = [result for name in able for result in _read(gate, name, by_series)]
    gaps = [result for result in results if isinstance(result, _Gap)]
    readings = [result for result in results if isinstance(result, _Reading)]
    if gate.reduce == "geomean":
        readings = [] if gaps else _geometric_means(readings)
    broken = [reading for reading in readings if not _holds(gate, reading)]
    axes = {axis for name in names for axis in distinguishing_names(by_series[name])}
    shown = [n for n in distinguishing_names([r for s in names for r in by_series[s]]) if n in axes]
    if broken:
        count = f"{len(broken)} of {len(results)} points fail" if gate.reduce == "each" else ""
        return "failed", _describe(gate, broken, shown, count)
    if any(obstacles.values()):
        rest = "; it holds for the rest" if readings and not gaps else ""
        return "not evaluated", _in_words(obstacles.values()) + rest
    if gaps:
        count = f"{len(gaps)} of {len(results)} points cannot be judged"
        return "failed", f"{gaps[0].cause} at {_place(gaps[0].row, shown)}; {count}"
    if unmatched := [name for name in gate.series if not chosen[name]]:
        return "failed", f"it matches no point of {unmatched[0]}"
    if not readings:
        return "failed", "it matches no point"
    count = f"the worst of {len(readings)} points" if gate.reduce == "each" else ""
    return "passed", _describe(gate, readings, shown, count if len(readings) > 1 else "")


def _matches(gate: Gate, row: Row) -> bool:
    """A pending row may yet match in a column that only measuring fills."""
    pending = row["status"] == Status.PENDING
    known = {**row, **module_axes(row)}
    return all(
        known[name] in allowed if name in known else pending and name in COLUMNS
        for name, allowed in gate.where.items()
    )


def _in_words(obstacles: Iterable[_Obstacle | None]) -> str:
    by_need = group_by(dict.fromkeys(filter(None, obstacles)), lambda obstacle: obstacle.need)
    return "; ".join(
        f"{'each of ' * (len(some) > 1)}{', '.join(one.subject for one in some)} {need}"
        for need, some in by_need.items()
    )


def _obstacle(gate: Gate, series: str, rows: Sequence[Row]) -> _Obstacle | None:
    """Why the device can give the gate none of these rows."""
    if not rows:
        return None
    refused = all(row["status"] in (Status.UNSUPPORTED, Status.UNAVAILABLE) for row in rows)
    if refused and (need := _device_need(r for row in rows for r in row.get("rejected", ()))):
        return _Obstacle(series, need)
    if gate.column.startswith("device_ms") and all(_timed_on_cpu(gate, row) for row in rows):
        return _Obstacle(gate.column, NEEDS_GPU)
    return None


def _timed_on_cpu(gate: Gate, row: Row) -> bool:
    return gate.column not in row and str(row.get("device")).startswith("CPU")


def _passed_over(gate: Gate, rows: Sequence[Row]) -> _Obstacle | None:
    """A gate on one backend of a chain is as a gate on that backend's own series."""
    wanted = gate.where.get("backend", ())
    if not wanted or any(row.get("backend") in wanted for row in rows):
        return None
    need = _device_need(
        r for row in rows for r in row.get("rejected", ()) if r["backend"] in wanted
    )
    return _Obstacle(", ".join(map(str, wanted)), need) if need else None


def _device_need(rejections: Iterable[Mapping[str, str | None]]) -> str | None:
    for rejection in rejections:
        reason = rejection["reason"] or ""
        if NEEDS_GPU in reason:
            return NEEDS_GPU
        if NEEDS_CAPABILITY in reason:
            return reason
    return None


def _read(gate: Gate, series: str, by_series: Mapping[str, list[Row]]) -> list[_Reading | _Gap]:
    results = []
    for run_id, rows in group_by(by_series[series], lambda row: row["run_id"]).items():
        rivals = [
            counterparts(rows, [row for row in by_series[name] if row["run_id"] == run_id])
            for name in gate.relative_to
        ]
        for row, *found in zip(rows, *rivals, strict=True):
            if _matches(gate, row):
                results.append(_reading(gate, row, [rival for some in found for rival in some]))
    return results


def _reading(gate: Gate, row: Row, rivals: Sequence[Row]) -> _Reading | _Gap:
    if gate.relative_to and not rivals:
        return _Gap(
            row, f"{', '.join(gate.relative_to)} has no point to set beside {row['series']}"
        )
    candidates = [rival for rival in rivals if rival["status"] not in NEVER_THE_BEST] or rivals
    for side in (row, *candidates):
        if side["status"] != Status.OK:
            return _Gap(row, f"{side['series']} is {side['status']}")
        if not isinstance(side.get(gate.column), int | float):
            return _Gap(row, f"{side['series']} has no {gate.column}")
    best = max if gate.column in HIGHER_IS_BETTER else min
    return _Reading(row, row[gate.column], best((r[gate.column] for r in candidates), default=None))


def _geometric_means(readings: Sequence[_Reading]) -> list[_Reading]:
    """One for each series."""

    def mean(values: list[float]) -> float:
        return geometric_mean(values) if min(values) > 0 else 0.0

    means = []
    for members in group_by(readings, lambda reading: reading.row["series"]).values():
        bests = [reading.best for reading in members if reading.best is not None]
        value = mean([reading.value for reading in members])
        means.append(_Reading(members[0].row, value, mean(bests) if bests else None, len(members)))
    return means


def _holds(gate: Gate, reading: _Reading) -> bool:
    """The slack does not add to a margin that the ratio already gives: the larger one counts."""
    low = -math.inf if gate.min is None else gate.min
    high = math.inf if gate.max is None else gate.max
    value, best = reading.value, reading.best
    if best is None:
        return low - gate.slack <= value <= high + gate.slack
    above = reading.bounded >= low or (gate.slack > 0 and value >= max(low, 1) * best - gate.slack)
    below = reading.bounded <= high or (
        gate.slack > 0 and value <= min(high, 1) * best + gate.slack
    )
    return above and below


def _describe(gate: Gate, readings: Sequence[_Reading], shown: Sequence[str], count: str) -> str:
    """One line on the reading that is nearest to a bound, or furthest past it."""

    def excess(reading: _Reading) -> float:
        over = -math.inf if gate.max is None else reading.bounded - gate.max
        return over if gate.min is None else max(over, gate.min - reading.bounded)

    worst = max(readings, key=excess)
    text = f"{gate.column} of {worst.row['series']} is {worst.bounded:.5g}"
    if worst.best is not None:
        rival = "the best of " * (len(gate.relative_to) > 1) + ", ".join(gate.relative_to)
        text += f" times that of {rival} ({worst.value:.4g} against {worst.best:.4g})"
    if gate.reduce == "geomean":
        text += f" in the geometric mean of {worst.points} points"
    else:
        text += f" at {_place(worst.row, shown)}"
    limits = {"min": gate.min, "max": gate.max, "slack": gate.slack or None}
    bounds = ", ".join(f"{key} {value:g}" for key, value in limits.items() if value is not None)
    return "; ".join(filter(None, (text, bounds, count)))


def _place(row: Row, shown: Sequence[str]) -> str:
    point = format_point(row, shown)
    return " ".join(filter(None, (row.get("case_name"), point))) or "its only point"
