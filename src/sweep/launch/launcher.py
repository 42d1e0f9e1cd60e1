"""The one interface to the places where workers run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sweep.core.device import Device
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.run_folder import RunFolder


@dataclass(frozen=True)
class Job:
    """A job that is queued or running."""

    id: str
    role: str  # image, canary, measure or collate
    launch: int
    shards: Sequence[int]  # the shards whose points it owns
    state: str
    reason: str | None = None  # why it waits


class Launcher(Protocol):
    """Made from a Cluster. Its properties may ask a scheduler, but need none that answers."""

    @property
    def name(self) -> str:
        """`local` or `slurm`."""

    @property
    def detached(self) -> bool:
        """Whether jobs outlive the command. If so, a last job finishes the run."""

    @property
    def device(self) -> Device:
        """The device that the plan assumes."""

    @property
    def image(self) -> str | None:
        """The container image that workers will run in."""

    @property
    def shares_python(self) -> bool:
        """Whether workers run this interpreter, so that its packages tell what they will find."""

    @property
    def slots(self) -> int:
        """The most shards in a launch."""

    def check(self, run: RunFolder, plan: Plan) -> None:
        """Raises a SweepError if the launch is bound to fail. Writes nothing."""

    def script(self, run: RunFolder, plan: Plan, launch: Launch) -> str:
        """Exactly what `submit` would hand to the scheduler. Writes nothing."""

    def submit(self, run: RunFolder, plan: Plan, launch: Launch) -> None:
        """Starts a worker for each shard, and returns. The plan and the launch are on disk."""

    def jobs(self, run: RunFolder, plan: Plan) -> list[Job]:
        """The run's live jobs, of all launches. Raises a SweepError if that cannot be known."""

    def cancel(self, run: RunFolder, plan: Plan) -> None:
        """Ends the run's jobs, and returns once no worker can write another row."""
