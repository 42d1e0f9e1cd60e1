"""Starts a run, extends it or resumes it. All three end in one launch of what is missing."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sweep.control.changes import changes, extend, with_environment
from sweep.control.frozen_code import (
    Code,
    code_to_launch,
    current_code,
    differences,
    digest,
    freeze,
    frozen_code,
    refuse_edited,
)
from sweep.control.jobs import live_jobs
from sweep.control.lock import locked
from sweep.control.outstanding import outstanding, owned
from sweep.control.stranded import restore_rows
from sweep.core.atomic import write_text
from sweep.core.errors import InputError, SweepError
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

    @property
    def awaited(self) -> dict[str, int]:
        shards = self.launch.shards if self.launch else ()
        return self.owned | {key: n for one in shards for key, n in one.attempts.items()}


def start(experiment: Experiment, code: Code | None = None) -> Started:
    """Everything that can be refused is refused before anything is written."""
    run, launcher = experiment.run, experiment.launcher
    _refuse_foreign_folder(run)
    code = code or current_code(experiment.plan, shares_python=launcher.shares_python)
    asked = replace(with_environment(experiment.plan, launcher), code_hash=digest(code))
    launcher.check(run, _merged(run, asked, code))
    run.root.mkdir(parents=True, exist_ok=True)
    with locked(run):
        plan = _merged(run, asked, code)  # Another command may have got here first.
        if not run.code.exists():
            freeze(run, code)
        restore_rows(run, plan)
        started = _decide(run, plan, launcher, asked.points)
        write_text(run.config_file, experiment.config_yaml)
        run.write_plan(plan)
        return _submit(started)


def resume(run: RunFolder, retry: Collection[str]) -> Started:
    """With the run's own code, image and settings. Raises Handover unless that code is this."""
    with locked(run):
        plan = run.read_plan()
        restore_rows(run, plan)  # before an earlier version, which would lose them, takes over
        refuse_edited(run, plan, code_to_launch(run, plan))
        launcher = launcher_for(plan.cluster)
        _refuse_changes(run, list(changes(plan, with_environment(plan, launcher))))
        started = _decide(run, plan, launcher, plan.points, retry)
        if started.launch is not None:
            launcher.check(run, plan)
        return _submit(started)


def preview(experiment: Experiment) -> Started:
    """What `start` would submit. Writes nothing."""
    run, asked = experiment.run, experiment.plan
    plan = extend(run.read_plan(), asked) if run.exists() else asked
    return _decide(run, plan, experiment.launcher, asked.points)


def _merged(run: RunFolder, asked: Plan, code: Code) -> Plan:
    frozen = frozen_code(run) if run.code.exists() else code
    edited = differences(frozen, code)
    more = f" and {len(edited) - 3} more" if len(edited) > 3 else ""
    found = [f"the code has changed ({', '.join(edited[:3])}{more})"] if edited else []
    if not run.exists():
        _refuse_changes(run, found)
        return replace(asked, code_hash=digest(frozen))
    old = run.read_plan()
    refuse_edited(run, old, frozen)
    _refuse_changes(run, [*found, *changes(old, asked)])
    return extend(old, asked)


def _decide(
    run: RunFolder,
    plan: Plan,
    launcher: Launcher,
    points: Sequence[Point],
    retry: Collection[str] = (),
) -> Started:
    launches = run.read_launches()
    # Jobs first: a job that ends between the two looks has then left its rows for the second.
    taken = owned(live_jobs(run, plan), launches)
    rows = LatestRows(run).refresh()
    taken = {key: n for key, n in taken.items() if rows.get(key, {}).get("attempt", 0) < n}
    free = [point for point in points if point.id not in taken]
    attempts = outstanding(free, rows, launches, plan.measure, retry)
    if not attempts:
        return Started(run, plan, launcher, None, taken)
    chosen = [point for point in free if point.id in attempts]
    forecasts = forecast(plan, chosen, look_for_packages=launcher.shares_python)
    number = launches[-1].number + 1 if launches else 1
    shards = shard(forecasts, attempts, launcher.slots)
    launch = Launch(number, launcher.name, plan.measure, shards, str(run.root))
    return Started(run, plan, launcher, launch, taken)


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


def _refuse_foreign_folder(run: RunFolder) -> None:
    existing = next(path for path in (run.root, *run.root.parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"output: {existing} is a file, not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"output: no permission to write in {existing}")
    if os.pathsep in str(run.root):
        raise InputError(f"output: {run.root} holds a {os.pathsep!r}, which PYTHONPATH cannot take")
    if run.has_lost_its_plan():
        raise InputError(
            f"output: {run.root} is a run that has lost its plan.json, so nothing says how its "
            "rows were measured. Put that file back, or name a new output. `sweep collate` and "
            "`sweep report` still read the rows."
        )
    if (
        existing == run.root
        and any(run.root.iterdir())
        and not (run.exists() or run.state.is_dir())
    ):
        raise InputError(
            f"output: {run.root} holds other files and is not a run. Name a new folder."
        )


def _refuse_changes(run: RunFolder, found: Sequence[str]) -> None:
    if found:
        raise InputError(
            f"output: {run.root} was measured differently: {'; '.join(found)}. "
            "Name a new output, so that old times do not pass for new ones."
        )
