"""Finds and ends a run's live jobs, wherever its launches went."""

from dataclasses import replace

from sweep.control.lock import locked
from sweep.core.plan import Plan
from sweep.core.run_folder import RunFolder
from sweep.launch import local
from sweep.launch.choice import launcher_for
from sweep.launch.launcher import Job, Launcher


def live_jobs(run: RunFolder, plan: Plan) -> list[Job]:
    return [job for launcher in _launchers(run, plan) for job in launcher.jobs(run, plan)]


def cancel(run: RunFolder) -> list[Job]:
    """Returns the jobs that it ended."""
    with locked(run):
        plan = run.read_plan()
        jobs = live_jobs(run, plan)
        for launcher in _launchers(run, plan):
            launcher.cancel(run, plan)
    return jobs


def stop_launch(run: RunFolder, plan: Plan, number: int) -> None:
    """Ends the workers of one local launch, and spares those of other commands."""
    local.stop(run, [job for job in live_jobs(run, plan) if job.launch == number])


def _launchers(run: RunFolder, plan: Plan) -> list[Launcher]:
    names = sorted({launch.launcher for launch in run.read_launches()})
    return [launcher_for(replace(plan.cluster, launcher=name)) for name in names]
