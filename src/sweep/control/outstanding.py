"""Decides which points a new launch takes."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from sweep.core.launch import Launch
from sweep.core.plan import Measure
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.launch.launcher import Job


def owned(jobs: Iterable[Job], launches: Sequence[Launch]) -> dict[str, int]:
    """The attempts that live workers and queued jobs will write, by point."""
    by_number = {launch.number: launch for launch in launches}
    return {
        point_id: attempt
        for job in jobs
        for shard in job.shards
        for point_id, attempt in by_number[job.launch].shards[shard].attempts.items()
    }


def outstanding(
    points: Iterable[Point],
    rows: Mapping[str, Row],
    launches: Sequence[Launch],
    settings: Measure,
    retry: Collection[str] = (),
) -> dict[str, int]:
    """The next attempt of each point that has no row, or whose row is reopened."""
    given = {
        attempt: launch.measure
        for launch in launches
        for shard in launch.shards
        for attempt in shard.attempts.items()
    }
    attempts = {}
    for point in points:
        row = rows.get(point.id)
        if row is None:
            attempts[point.id] = 1
        elif row.get("status") in retry or _reopens(
            row, given.get((point.id, row["attempt"]), settings), settings
        ):
            attempts[point.id] = row["attempt"] + 1
    return attempts


def _reopens(row: Row, then: Measure, now: Measure) -> bool:
    if row.get("status") == Status.TIMEOUT and now.setup_limit_s > then.setup_limit_s:
        return True
    if row.get("status") in (Status.SKIPPED, Status.TIMEOUT):
        return now.budget_s > then.budget_s
    return row.get("status") == Status.UNAVAILABLE
