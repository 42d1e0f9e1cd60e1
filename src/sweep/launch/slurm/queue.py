"""Finds jobs by name, and ends them. Needs no accounting database."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from sweep.core.errors import SweepError
from sweep.launch.slurm.commands import Refused, slurm

ENDING_PATIENCE_S = 300
_MARK = "job|"  # tells a job's line from a site's notices
_NEVER_STARTS = re.compile(
    "not permitted|NotAllowed|^Invalid(Account|QOS)|^QOSMin|Max.*Per(Job|Node)"
    "|^Partition(Time|Node)Limit|^PartitionConfig|^BadConstraints|^MaxMemPerLimit"
)
_REMEDIES = {
    "Mem": ". Set the memory, as in cluster.sbatch_args=[--mem=32G].",
    "(?i)cpu": ". Set the cores, as in cluster.sbatch_args=[--cpus-per-task=4].",
    "GRES": ". Set cluster.gpus_per_job to a number that the site allows.",
    "Wall|TimeLimit": ". Lower cluster.time.",
}


@dataclass(frozen=True)
class Queued:
    id: str  # 123, or 123_4 for a task of an array
    name: str
    state: str
    reason: str | None  # why it waits
    dependency: str

    @property
    def task(self) -> int:
        return int(self.id.partition("_")[2])


def queued(names: Collection[str] | None) -> list[Queued]:
    """The jobs of these names that wait, run or are ending. With None, every job."""
    if names is not None and not names:
        return []
    which = [] if names is None else [f"--name={','.join(names)}"]
    columns = f"--format={_MARK}%i|%T|%r|%E|%j"
    return parse_queue(slurm(["squeue", "--all", "--array", "--noheader", *which, columns]))


def parse_queue(text: str) -> list[Queued]:
    jobs = []
    for line in text.splitlines():
        if line.startswith(_MARK):
            _, id, state, reason, dependency, name = line.split("|", 5)
            waits = state == "PENDING" and reason != "None"
            jobs.append(Queued(id, name, state, reason if waits else None, dependency))
    return jobs


def refuse_unstartable(reasons: Iterable[str | None]) -> None:
    """For jobs just submitted. Slurm takes some that it will never start, and says so only here."""
    for reason in reasons:
        if reason and _NEVER_STARTS.search(reason):
            remedy = next((text for key, text in _REMEDIES.items() if re.search(key, reason)), "")
            raise SweepError(
                "Slurm took the job but would never start it, so it was cancelled: "
                f"{reason}{remedy}"
            )


def end(find: Callable[[], Sequence[Queued]]) -> None:
    """Cancels what `find` gives, and returns once Slurm has cleared all of it away."""
    deadline, pause, trouble = time.monotonic() + ENDING_PATIENCE_S, 0.2, ""
    while jobs := find():
        if time.monotonic() > deadline:
            ids = ", ".join(job.id for job in jobs)
            raise SweepError(f"Slurm has not ended {ids} after {ENDING_PATIENCE_S} s. {trouble}")
        # Waiting jobs go first, since ending a running one could release them.
        waiting = [job.id for job in jobs if job.state == "PENDING"]
        others = [job.id for job in jobs if job.state not in ("PENDING", "COMPLETING")]
        for ids_now in filter(None, (waiting, others)):
            try:
                slurm(["scancel", *ids_now])
            except Refused as error:  # Most often a job has just ended by itself.
                if "denied" in error.reason:
                    raise
                trouble = str(error)
        time.sleep(pause)
        pause = min(1.5 * pause, 5.0)
