"""Starts a run, extends it or resumes it. All three end in one launch of what is missing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sweep.control.admission import admitted, refuse_changes, refuse_foreign_folder
from sweep.control.changes import changes, extend, with_environment
from sweep.control.frozen_code import (
    Code,
    adding,
    code_to_launch,
    current_code,
    digest,
    freeze,
    refuse_edited,
)
from sweep.control.jobs import live_jobs
from sweep.control.lock import locked
from sweep.control.outstanding import outstanding, owned
from sweep.control.packages import installed_for
from sweep.control.reuse import Reuse, find_reusable, source_of
from sweep.control.stranded import restore_rows
from sweep.core.atomic import write_text
from sweep.core.errors import SweepError
from sweep.core.jsonl import new_file, write_records
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.point import Point
from sweep.core.run_folder import LatestRows, RunFolder
from sweep.launch.choice import launcher_for
from sweep.launch.launcher import Launcher
from sweep.planning.experiment import Experiment
from sweep.planning.forecast import forecast
from sweep.planning.shard import shard


@dataclass(frozen=True)
class Started:
    run: RunFolder
    plan: Plan
    launcher: Launcher
    launch: Launch | None  # None where nothing was left to hand out
    owned: dict[str, int]  # the attempts that earlier jobs have yet to write
    reuse: Reuse | None = None

    @property
    def awaited(self) -> dict[str, int]:
        shards = self.launch.shards if self.launch else ()
        return self.owned | {key: n for one in shards for key, n in one.attempts.items()}


def start(experiment: Experiment, code: Code | None = None) -> Started:
    """Everything that can be refused is refused before anything is written."""
    run, launcher = experiment.run, experiment.launcher
    refuse_foreign_folder(run)
    source = source_of(experiment.plan, run)
    code = code or current_code(experiment.plan, shares_python=launcher.shares_python)
    asked = _as_of_today(experiment, code)
    launcher.check(run, admitted(run, asked, code))
    run.root.mkdir(parents=True, exist_ok=True)
    with locked(run):
        plan = admitted(run, asked, code)  # Another command may have got here first.
        if not run.code.exists():
            freeze(run, code)
        restore_rows(run, plan)
        started = _decide(run, plan, launcher, asked.points, source=source, code=code)
        write_text(run.config_file, experiment.config_yaml)
        with adding(run, code):
            run.write_plan(plan)
        if started.reuse and started.reuse.rows:
            write_records(started.reuse.rows, new_file(run.rows))
        return _submit(started)


def resume(run: RunFolder, retry: Collection[str]) -> Started:
    """With the run's own code, image and settings. Raises Handover for another version's run."""
    with locked(run):
        plan = run.read_plan()
        restore_rows(run, plan)  # before an earlier version, which would lose them, takes over
        code = code_to_launch(run, plan)
        refuse_edited(run, plan, code)
        launcher = launcher_for(plan.cluster)
        refuse_changes(run, list(changes(plan, with_environment(plan, launcher))))
        started = _decide(run, plan, launcher, plan.points, retry=retry, code=code)
        if started.launch is not None:
            launcher.check(run, plan)
        return _submit(started)


def preview(experiment: Experiment) -> Started:
    """What `start` would submit. Writes nothing."""
    run, asked, launcher = experiment.run, experiment.plan, experiment.launcher
    source = source_of(asked, run)
    code = current_code(asked, shares_python=launcher.shares_python) if source else {}
    asked = _as_of_today(experiment, code) if source else asked
    plan = extend(run.read_plan(), asked) if run.exists() else asked
    return _decide(run, plan, launcher, asked.points, source=source, code=code)


def _as_of_today(experiment: Experiment, code: Code) -> Plan:
    plan = with_environment(experiment.plan, experiment.launcher)
    return replace(plan, code_hash=digest(code), packages=installed_for(plan))


def _decide(
    run: RunFolder,
    plan: Plan,
    launcher: Launcher,
    points: Sequence[Point],
    *,
    retry: Collection[str] = (),
    source: RunFolder | None = None,
    code: Code,
) -> Started:
    launches = run.read_launches()
    # Jobs first: a job that ends between the two looks has then left its rows for the second.
    taken = owned(live_jobs(run, plan), launches)
    rows = LatestRows(run).refresh()
    taken = {key: n for key, n in taken.items() if rows.get(key, {}).get("attempt", 0) < n}
    free = [point for point in points if point.id not in taken]
    reuse = None
    if source is not None:
        bare = [point for point in free if point.id not in rows]
        reuse = find_reusable(source, plan, bare, code, shares_python=launcher.shares_python)
        rows |= {row["point_id"]: row for row in reuse.rows}
    attempts = outstanding(free, rows, launches, plan.measure, retry)
    if not attempts:
        return Started(run, plan, launcher, None, taken, reuse)
    chosen = [point for point in free if point.id in attempts]
    forecasts = forecast(plan, chosen, look_for_packages=launcher.shares_python)
    number = launches[-1].number + 1 if launches else 1
    shards = shard(forecasts, attempts, launcher.slots, plan.gates)
    launch = Launch(number, launcher.name, plan.measure, shards)
    return Started(run, plan, launcher, launch, taken, reuse)


def _submit(started: Started) -> Started:
    run, launch = started.run, started.launch
    if launch is not None:
        run.write_launch(launch)
        try:
            started.launcher.submit(run, started.plan, launch)
        except SweepError as error:
            run.write_fault(launch.number, str(error))
            raise
    return started
