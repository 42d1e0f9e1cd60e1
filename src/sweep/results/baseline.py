"""Makes one baseline of a point's rows in several runs: their median, with their spread."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import median

from sweep.core.row import METRICS, Row
from sweep.core.status import FAILURES, Status
from sweep.results.copies import original_id
from sweep.results.ratio import LEAST_DIFFERENCE, interval
from sweep.results.rows import group_by, group_by_stated, measured, parameters
from sweep.results.runs import Run, runs_of

BROKEN = FAILURES | {Status.OOM, Status.TIMEOUT}
# Times that differ in one of these answer different questions, and have no common median.
CONDITIONS = ("device", "cache_mode")
# A stray time is off the median by more than this factor, and by this many median deviations.
STRAY_FACTOR, STRAY_DEVIATIONS = 1.2, 8
# If more than one run in this many is that far off, that is how the point varies.
ONE_STRAY_IN = 5

_MEMBERS = "members"


def point_key(row: Row) -> Hashable:
    return row["series"], frozenset(parameters(row).items())


def measurement_key(row: Row) -> Hashable:
    """Equal for a row, its reuses, and its twins in copies of its run."""
    source = original_id(row.get("reused_from") or row["run_id"])
    return source, row["point_id"], row.get("started_at")


def repeated(rows: Iterable[Row]) -> tuple[Row, Row] | None:
    """Two runs' rows of one point, if there are such."""
    firsts: dict[Hashable, Row] = {}
    for row in rows:
        first = firsts.setdefault(point_key(row), row)
        if first["run_id"] != row["run_id"]:
            return first, row
    return None


def earlier_runs(history: Sequence[Row], judged: Sequence[Row]) -> dict[str, Run]:
    """If the judged run is part of the history, the history ends before it."""
    runs, ids = runs_of(history), {original_id(row["run_id"]) for row in judged}
    own = {run_id for run_id in runs if original_id(run_id) in ids}
    end = max((run.date for run in runs.values() if run.id in own and run.date), default=None)
    return {
        run.id: run
        for run in runs.values()
        if run.id not in own and not (end and run.date and run.date > end)
    }


def in_run_order(rows: Iterable[Row], runs: Mapping[str, Run]) -> list[Row]:
    """The rows of these runs, from the earliest run to the latest."""
    by_run = group_by(rows, lambda row: row["run_id"])
    return [row for run_id in runs for row in by_run.get(run_id, ())]


def by_conditions(rows: Sequence[Row]) -> list[list[Row]]:
    """A failed row may not state its conditions. It then joins the latest part that it fits."""
    stated = [{name: row[name] for name in CONDITIONS if name in row} for row in rows]
    parts = group_by_stated(reversed(range(len(rows))), stated.__getitem__)
    return [[rows[index] for index in sorted(part)] for part in parts]


def baseline(rows: Sequence[Row], judged: Row | None) -> Row:
    """What to set `judged` against, given one point's rows in the order of their runs."""
    parts = by_conditions(rows)
    if judged is not None:
        if same := [row for row in rows if measurement_key(row) == measurement_key(judged)]:
            return same[0]
        parts.sort(key=lambda part: [_differ(part, judged, name) for name in CONDITIONS])
    tried = [row for row in parts[0] if row["status"] in {Status.OK, *BROKEN}]
    good = [row for row in tried if row["status"] == Status.OK]
    if not good:
        return (tried or parts[0])[-1]
    # A point that once got through does not make every later failure a new one.
    usually_fails = tried[-1] is not good[-1] and 2 * len(good) < len(tried)
    if judged is not None and judged["status"] in BROKEN and usually_fails:
        return tried[-1]
    return pooled([same[0] for same in group_by(good, measurement_key).values()])


def pooled(rows: Sequence[Row], columns: Iterable[str] = METRICS) -> Row:
    """The last of these `ok` rows, with the median of their times and of their hosts."""
    if len(rows) == 1:
        return rows[0]
    found = rows[-1] | {_MEMBERS: rows}
    for column in columns:
        found |= _median_and_spread([row for row in rows if measured(row, column)], column)
    for name in ("host_probe_ms", "core_wait"):
        if values := [row[name] for row in rows if name in row]:
            found[name] = median(values)
    # They say whether the point is launch-bound, which must fit the time.
    middle = sorted(rows, key=lambda row: row.get("ms", 0))[len(rows) // 2]
    return found | {"warnings": middle.get("warnings", [])}


def members(row: Row) -> Sequence[Row]:
    """The measurements behind a baseline."""
    found: Sequence[Row] = row.get(_MEMBERS, [row])
    return found


def _differ(part: Sequence[Row], judged: Row, name: str) -> bool:
    return name in judged and all(row.get(name) != judged[name] for row in part)


def _median_and_spread(rows: Sequence[Row], column: str) -> Row:
    """Runs may agree by chance, so the spread is no narrower than a usual run's own interval."""
    if not rows:
        return {}
    values = [row[column] for row in rows]
    middle = median(values)
    ends = [middle, *_around_the_median(values)] if len(rows) > 1 else []
    if spans := [(span, row[column]) for row in rows if (span := interval(row, column))]:
        ends += [middle * median(span[end] / value for span, value in spans) for end in (0, 1)]
    bounds = {f"{column}_low": min(ends), f"{column}_high": max(ends)} if ends else {}
    return {column: middle, **bounds}


def _around_the_median(values: Sequence[float]) -> list[float]:
    """Without the first or the last runs, if they stand apart: a lasting change is no spread."""
    for count in range((len(values) - 1) // 2, 0, -1):
        for end, rest in ((values[-count:], values[:-count]), (values[:count], values[count:])):
            # The median is never a stray, so this spares most splits the search for those.
            if _stands_apart(end, [median(rest)]):
                kept = _without_strays(rest)
                if _stands_apart(end, kept):
                    return kept
    return _without_strays(values)


def _stands_apart(end: Sequence[float], rest: Sequence[float]) -> bool:
    gap = max(min(end) / max(rest), min(rest) / max(end))
    return gap > max(1 + LEAST_DIFFERENCE, max(rest) / min(rest))


def _without_strays(values: Sequence[float]) -> list[float]:
    """One bad night must not hide every later slowdown."""
    middle = median(values)
    distances = [abs(math.log(value / middle)) for value in values]
    fence = max(STRAY_DEVIATIONS * median(distances), math.log(STRAY_FACTOR))
    near = [value for value, distance in zip(values, distances, strict=True) if distance <= fence]
    return near if (len(values) - len(near)) * ONE_STRAY_IN <= len(values) else list(values)
