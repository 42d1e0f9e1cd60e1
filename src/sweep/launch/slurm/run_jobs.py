"""A run's live jobs, found by their names in one look at the queue."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep.core.atomic import write_text
from sweep.core.plan import Plan
from sweep.core.run_folder import RunFolder
from sweep.launch.launcher import Job
from sweep.launch.slurm.queue import Queued, end, queued
from sweep.launch.slurm.run_batches import ROLES, job_name, own_image


@dataclass(frozen=True)
class LaunchFiles:
    """What Slurm's launcher keeps in a launch's folder. jobs/batch.sh reads some of it."""

    run: RunFolder
    number: int

    def begin(self, workers_per_job: int) -> None:
        write_text(self._path("workers-per-job"), str(workers_per_job))
        write_text(self._path("origin"), json.dumps(str(self.run.root)))
        # Written now, since a job that finds the disk full can still rename a file.
        write_text(
            self._path("disk-full"),
            f"A job stopped because it cannot write in {self.run.root}: the disk is full, or the "
            "quota used up. Finished rows are kept: free some space, then resume.",
        )

    def origin(self) -> Path:
        """The folder that its jobs are named for: where the run lay, if it has been moved since."""
        path = self._path("origin")
        then = Path(json.loads(path.read_text())) if path.exists() else self.run.root
        with suppress(OSError):  # A copy's original may be out of this user's reach.
            if not RunFolder(then).exists():
                return then
        return self.run.root

    def explain_move(self) -> None:
        """For a launch that has jobs."""
        if (then := self.origin()) != self.run.root:
            with suppress(OSError):  # The run may be a colleague's.
                write_text(
                    self._path("moved.fault"),
                    f"The run was moved from {then} while it had jobs, which cannot follow it. "
                    "End any that are left with `sweep cancel`, then resume.",
                )

    def shards_of(self, task: int) -> range:
        workers = int(self._path("workers-per-job").read_text())
        shards = len(self.run.read_launch(self.number).shards)
        return range(task * workers, min((task + 1) * workers, shards))

    def submitted_build(self, job_id: str) -> None:
        write_text(self._path("build-job"), job_id)

    def own_build(self) -> str | None:
        path = self._path("build-job")
        return path.read_text() if path.exists() else None

    def submitted_all(self) -> None:
        self._path("submitted").touch()

    def is_submitted(self) -> bool:
        return self._path("submitted").exists()

    def explain_silence(self) -> None:
        """For a launch whose jobs are gone. A node without the run folder cannot say so itself."""
        if not (
            self._path("cancelled").exists()
            or self._path("canary-passed").exists()
            or self.run.read_faults(self.number)
            or any(self.run.logs.glob(f"launch-{self.number}-*"))
        ):
            with suppress(OSError):  # The run may be a colleague's.
                self.run.write_fault(
                    self.number,
                    "The jobs ended without a log. Unless they were cancelled while they waited, "
                    f"the nodes cannot see or write in {self.run.root}. "
                    "Put output=FOLDER on a file system that they share.",
                )

    def forbid_requeue(self) -> None:
        with suppress(OSError):  # A full disk must not keep the jobs from being cancelled.
            self._path("cancelled").touch()

    def _path(self, name: str) -> Path:
        return self.run.launch_folder(self.number) / name


def live_jobs(run: RunFolder, plan: Plan, numbers: Sequence[int]) -> list[Job]:
    names, image = _names(run, numbers), own_image(plan)
    found = queued([*names, image.job_name] if image and names else names)
    ours = [(job, *names[job.name]) for job in found if job.name in names]
    jobs = [
        Job(build.id, "image", number, (), build.state, build.reason)
        for job, number, _ in ours
        for build in found
        if build.name not in names and _waits_for(job, build.id)
    ]
    for job, number, role in sorted(ours, key=lambda one: (one[1], ROLES.index(one[2]))):
        shards = LaunchFiles(run, number).shards_of(job.task) if role == "measure" else ()
        jobs.append(Job(job.id, role, number, tuple(shards), job.state, job.reason))
    return jobs


def cancel_launches(run: RunFolder, plan: Plan, numbers: Sequence[int]) -> None:
    """Ends the image's build too, if this run submitted it and no other job waits for it."""
    launches = [LaunchFiles(run, number) for number in numbers]
    for files in launches:
        files.forbid_requeue()
    end(lambda: queued(_names(run, numbers)))
    image, builds = own_image(plan), {files.own_build() for files in launches}
    if image and (build := image.live_build()) and build.id in builds:
        shared = any(_waits_for(job, build.id) for job in queued(None))
        if not shared:
            end(lambda: [job for job in queued([image.job_name]) if job.id == build.id])


def _names(run: RunFolder, numbers: Sequence[int]) -> dict[str, tuple[int, str]]:
    origins = {n: LaunchFiles(run, n).origin() for n in numbers}
    return {job_name(root, n, role): (n, role) for n, root in origins.items() for role in ROLES}


def _waits_for(job: Queued, other: str) -> bool:
    return other in re.findall("[0-9]+", job.dependency)
