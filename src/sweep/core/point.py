"""One measurement to make."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sweep.core.module_axes import MODULE, Axes, unlisted_axes

Scalar = bool | int | float | str
Params = Mapping[str, Any]

# The parameters that change along a curve.
LENGTH_PARAMS = ("resolution", "seq_len")


@dataclass(frozen=True, slots=True)
class Point:
    id: str
    series: str
    case_name: str | None
    workload: str
    requested: str  # a backend or a chain
    params: Params  # defaults and derived values filled in
    module: Mapping[str, Any] | None = None  # `_target_` and its arguments, for this point
    reference: Mapping[str, Any] | None = None
    axis_names: Sequence[str] | None = None  # the `params` that are its module's own

    @property
    def module_axes(self) -> Axes:
        if self.axis_names is not None:
            return {name: self.params[name] for name in self.axis_names}
        return unlisted_axes(self.params) if self.workload == MODULE else {}

    @property
    def seq_len(self) -> int:
        """Zero for a workload without a length."""
        return int(self.params.get("seq_len", 0))

    @property
    def curve(self) -> tuple[object, ...]:
        """Equal for the points that differ only in length or, without one, in whole numbers."""
        sizes = (
            LENGTH_PARAMS if self.seq_len else [k for k, v in self.params.items() if type(v) is int]
        )
        fixed = sorted(item for item in self.params.items() if item[0] not in sizes)
        return (self.series, self.workload, self.requested, *fixed)


def point_id(
    workload: str, requested: str, module: Mapping[str, Any] | None, chosen: Params
) -> str:
    """`chosen` holds only the parameters that differ from their defaults.

    A release can therefore add a parameter without changing any id. Ids are stored in run
    folders, so this recipe must never change.
    """
    text = json.dumps([workload, requested, module, chosen], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
