"""A site's settings: the `cluster` section of the configuration."""

from collections.abc import Sequence
from dataclasses import dataclass

LAUNCHERS = ("auto", "local", "slurm")


@dataclass(frozen=True)
class Cluster:
    launcher: str = "auto"
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    time: int | None = None  # one job's limit, in minutes
    gpus_per_job: int = 1
    max_jobs: int = 8
    device: str | None = None  # a key of CARDS
    image: str | None = None
    mounts: Sequence[str] = ()
    pip: Sequence[str] = ()
    wheel_dir: str | None = None
    python: str | None = None
    sbatch_args: Sequence[str] = ()
    srun_args: Sequence[str] = ()

    @property
    def on_cpu(self) -> bool:
        return self.device == "cpu" or self.gpus_per_job == 0
