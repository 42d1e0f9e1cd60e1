"""Renders a batch script and hands it to sbatch, through submitit.

No function is pickled. A job gets paths and numbers on its command line, so the node's Python
need not be the login node's, and submitit's handling of signals stays out of the way.
"""

import contextlib
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError, FailedSubmissionError

from sweep.launch.slurm.commands import Refused, variables_to_drop
from sweep.launch.slurm.flags import Flag, directive, name_of


@dataclass(frozen=True)
class Batch:
    name: str
    flags: Sequence[Flag]
    workdir: Path
    log: Path  # may hold Slurm's patterns, such as %j
    setup: Sequence[str]
    command: str


def render(batch: Batch) -> str:
    return _Executor(batch, batch.workdir).text()


def submit(batch: Batch, keep_in: Path, dependency: str | None = None) -> str:
    """Returns the job's id. The script is kept in `keep_in`, as ID_submission.sh."""
    batch.log.parent.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # submitit also prints what it raises
            return _Executor(batch, keep_in, dependency).send()
    except (FailedJobError, FailedSubmissionError) as error:
        raise Refused("sbatch", "; ".join(str(error).splitlines())) from None


class _Executor(SlurmExecutor):
    def __init__(self, batch: Batch, folder: Path, dependency: str | None = None) -> None:
        super().__init__(folder)
        self._batch = batch
        self._dependency = dependency
        self.update_parameters(
            job_name=batch.name,
            time=None,
            wckey=None,
            use_srun=False,
            stderr_to_stdout=True,
            additional_parameters={
                "chdir": batch.workdir,
                "output": batch.log,
                "requeue": True,
                "kill-on-invalid-dep": "yes",
                # No warning from Slurm, which comes up to a minute early: step.py keeps the time.
                "signal": "B:USR2@0",
            },
            setup=[*map(directive, batch.flags), *batch.setup],
        )

    @classmethod
    def affinity(cls) -> int:
        return 1  # A script can be rendered where there is no Slurm.

    def text(self) -> str:
        return self._make_submission_file_text(self._batch.command, uid="")

    def send(self) -> str:
        return self._submit_command(self._batch.command).job_id

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        dropped = variables_to_drop(os.environ, [name_of(flag) for flag in self._batch.flags])
        after = [f"--dependency={self._dependency}"] if self._dependency else []
        unset = [word for name in dropped for word in ("-u", name)]
        return ["env", *unset, "sbatch", *after, str(submission_file_path)]
