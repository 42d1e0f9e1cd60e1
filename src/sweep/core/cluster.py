"""A site's settings: the `cluster` section of the configuration."""

from collections.abc import Sequence
from dataclasses import dataclass

LAUNCHERS = ("auto", "local", "slurm")

# As `image`: the one that sweep builds from its pins, when it is first needed.
OWN_IMAGE = "auto"


@dataclass(frozen=True)
class Cluster:
    launcher: str = "auto"
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    time: int | None = None  # one job's limit, in minutes
    gpus_per_job: int | None = None  # None: one, or as many as the site makes a job hold
    max_jobs: int = 8
    device: str | None = None  # a key of CARDS
    image: str | None = None  # OWN_IMAGE, the path of a .sqsh, or a registry's image
    mounts: Sequence[str] = ()
    pip: Sequence[str] = ()
    wheel_dir: str | None = None
    python: str | None = None
    sbatch_args: Sequence[str] = ()
    srun_args: Sequence[str] = ()
    image_dir: str | None = None  # where built images are kept
    pins: str | None = None  # a file of pins that replace the bundled ones
    index_url: str | None = None  # a further package index for the image's build
    token_file: str | None = None  # holds the password of that index
    setup: Sequence[str] = ()  # lines of shell that a job runs before srun

    @property
    def on_cpu(self) -> bool:
        return self.device == "cpu" or self.gpus_per_job == 0
