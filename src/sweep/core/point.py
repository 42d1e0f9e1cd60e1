"""One measurement to make."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sweep.core.module_axes import MODULE, Axes, unlisted_axes

Scalar = bool | int | float | str
Params = Mapping[str, Any]
Callee = Mapping[str, Any] | str  # a `_target_` with its arguments, or a function's import path

# The parameters that change along a curve.
LENGTH_PARAMS = ("resolution", "seq_len")

INPUT = "x"  # stands for the point's input among the `inputs` of a user's layer
DEFAULT_LAYOUT = "grid"


def extents(p: Params) -> tuple[int, ...]:
    """The size of each axis. Nothing else should read `resolution`, which may be no number.

    A row and a layer's call list their `extents`. A point's `resolution` is that of every axis, or
    else text such as 16x90x160, so that every parameter stays one plain value.
    """
    return tuple(p["extents"]) if p.get("extents") else _spelt_out(p)


def _spelt_out(p: Params) -> tuple[int, ...]:
    resolution = p["resolution"]
    if isinstance(resolution, str):
        return tuple(map(int, resolution.split("x")))
    return tuple([resolution] * p["data_dim"])


def format_extents(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


@dataclass(frozen=True, slots=True)
class Point:
    id: str
    series: str
    case_name: str | None
    workload: str
    requested: str  # a backend or a chain
    params: Params  # defaults and derived values filled in
    module: Callee | None = None  # the user's own layer, for this point
    reference: Callee | None = None
    axis_names: Sequence[str] | None = None  # the `params` that are its module's own
    formulas: Mapping[str, str] | None = None  # of the `params` that were worked out
    inputs: Any = None  # the arguments of its module's call; None: x alone
    layout: str = DEFAULT_LAYOUT  # of x
    requires: Sequence[str] = ()  # the packages that its module needs

    @property
    def module_axes(self) -> Axes:
        if self.axis_names is not None:
            return {name: self.params[name] for name in self.axis_names}
        return unlisted_axes(self.params) if self.workload == MODULE else {}

    @property
    def top_modules(self) -> set[str]:
        """The first part of each import path in its series' keys."""
        callees = (self.module, self.reference)
        functions = [callee for callee in callees if isinstance(callee, str)]
        paths = [*functions, *_targets([*callees, self.inputs]), *self.requires]
        return {path.partition(".")[0] for path in paths}

    @property
    def seq_len(self) -> int:
        """Zero for a workload without a length."""
        return int(self.params.get("seq_len", 0))

    @property
    def extents(self) -> tuple[int, ...]:
        """Empty for a workload without a length."""
        return _spelt_out(self.params) if self.seq_len else ()

    @property
    def curve(self) -> tuple[object, ...]:
        """Equal for the points that differ only in length or, without one, in whole numbers.

        A parameter that is worked out counts by its formula, not by its value.
        """
        sizes = (
            LENGTH_PARAMS if self.seq_len else [k for k, v in self.params.items() if type(v) is int]
        )
        settings = {**self.params, **(self.formulas or {})}
        fixed = sorted(item for item in settings.items() if item[0] not in sizes)
        return (self.series, self.workload, self.requested, *fixed)


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping):
        if "_target_" in node:
            yield str(node["_target_"])
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from _targets(item)


def spell_call(module: Callee, inputs: Any, layout: str) -> dict[str, Any]:
    """Under the keys of the user's series."""
    called = {"function" if isinstance(module, str) else MODULE: module}
    return called | {"inputs": [INPUT] if inputs is None else inputs, "layout": layout}


def point_id(workload: str, requested: str, module: Callee | None, chosen: Params) -> str:
    """`chosen` holds only the parameters that differ from their defaults.

    A release can therefore add a parameter without changing any id. Ids are stored in run
    folders, so this recipe must never change.
    """
    text = json.dumps([workload, requested, module, chosen], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
