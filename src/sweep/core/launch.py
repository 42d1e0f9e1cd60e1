"""One handing-out of points to workers. A run has one launch for each start and resume."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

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

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        shards = [Shard(**shard) for shard in data["shards"]]
        return cls(data["number"], data["launcher"], Measure(**data["measure"]), shards)
