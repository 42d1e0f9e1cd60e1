"""One handing-out of points to workers. A run has one launch for each start and resume."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sweep.core.plan import Measure


@dataclass(frozen=True)
class Shard:
    """One worker's points, from small to large."""

    attempts: Mapping[str, int]  # point id: the attempt that its row will have
    estimated_s: float


@dataclass(frozen=True)
class Launch:
    number: int
    launcher: str
    measure: Measure  # kept here, so that a later launch's budget does not reach queued jobs
    shards: Sequence[Shard]
