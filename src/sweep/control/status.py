"""Where a run stands, from its folder and one look at its jobs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sweep.control.jobs import live_jobs
from sweep.control.outstanding import owned
from sweep.control.stranded import stranded_rows
from sweep.core.device import other_card
from sweep.core.errors import SweepError
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.row import Row
from sweep.core.run_folder import LatestRows, RunFolder
from sweep.core.status import Status
from sweep.launch.launcher import Job
from sweep.planning.forecast import forecast
from sweep.worker.prebuild.progress import BuildProgress, progress_file, read_progress


@dataclass(frozen=True)
class RunStatus:
    run: str
    experiment: str
    counts: Mapping[str, int]
    jobs: Sequence[Job] | None  # None where the scheduler did not answer
    faults: Sequence[str]  # why the last launch stopped short, or measured another card
    unowned: int | None  # pending points that no job will measure
    estimated_s_left: float | None  # queueing aside
    compiling: BuildProgress | None = None  # while the last launch's kernels are being built


def run_status(run: RunFolder) -> RunStatus:
    plan = run.read_plan()
    try:
        jobs, unanswered = live_jobs(run, plan), []
    except SweepError as error:
        jobs, unanswered = None, [str(error)]
    # After the jobs: one may belong to a launch made meanwhile, and the look may note a fault.
    launches = run.read_launches()
    faults = [*(run.read_faults(launches[-1].number) if launches else ()), *unanswered]
    rows = LatestRows(run).refresh()
    if not jobs:
        rows = rows | {row["point_id"]: row for row in stranded_rows(run, plan, rows)}
    faults += other_cards(plan, rows)
    counts = count_statuses(plan, rows)
    if jobs is None:
        return RunStatus(str(run.root), plan.experiment, counts, None, faults, None, None)
    taken = owned(jobs, launches)
    unowned = sum(point.id not in rows and point.id not in taken for point in plan.points)
    left = _seconds_left(plan, launches, jobs, rows)
    build = read_progress(progress_file(run, launches[-1].number)) if jobs else BuildProgress()
    compiling = build if build.is_compiling else None
    return RunStatus(str(run.root), plan.experiment, counts, jobs, faults, unowned, left, compiling)


def other_cards(plan: Plan, rows: Mapping[str, Row]) -> list[str]:
    """A sentence for each card in the rows that is not the one in `cluster.device`."""
    names = sorted({row["device"] for row in rows.values() if row.get("device")})
    return [note for name in names if (note := other_card(plan.cluster.device, name))]


def count_statuses(plan: Plan, rows: Mapping[str, Row]) -> dict[str, int]:
    found = Counter(rows.get(point.id, {}).get("status", Status.PENDING) for point in plan.points)
    return {status.value: found[status] for status in Status}


def _seconds_left(
    plan: Plan, launches: Sequence[Launch], jobs: Sequence[Job], rows: Mapping[str, Row]
) -> float:
    """That of the fullest shard, since shards run side by side."""
    points = {point.id: point for point in plan.points}
    by_number = {launch.number: launch for launch in launches}
    longest = 0.0
    for number, shard in {(job.launch, shard) for job in jobs for shard in job.shards}:
        attempts = by_number[number].shards[shard].attempts
        awaited = (key for key, n in attempts.items() if rows.get(key, {}).get("attempt", 0) < n)
        # The run may have gained points since its plan was read.
        left = [points[key] for key in awaited if key in points]
        longest = max(
            longest, sum(f.seconds for f in forecast(plan, left, look_for_packages=False))
        )
    return longest
