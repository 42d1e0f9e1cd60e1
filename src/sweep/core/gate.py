"""A named condition on a run's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sweep.core.point import Scalar
from sweep.core.status import Status

REDUCTIONS = ("each", "geomean")
# The point is too large for the series, or not of a kind that it takes. Nothing is broken.
BEYOND_REACH = (Status.OOM, Status.TIMEOUT, Status.SKIPPED, Status.UNSUPPORTED)


@dataclass(frozen=True)
class Gate:
    name: str
    column: str
    series: Sequence[str] = ()  # empty: every series that is not in `relative_to`
    where: Mapping[str, Sequence[Scalar]] = field(default_factory=dict)  # column: allowed values
    relative_to: Sequence[str] = ()
    reduce: str = "each"
    min: float | None = None
    max: float | None = None
    slack: float = 0.0  # in the column's unit
    per_doubling: bool = False  # the bounds apply to the growth along each curve
    excuse: Sequence[str] = ()  # statuses of `relative_to`, or else of `series`
