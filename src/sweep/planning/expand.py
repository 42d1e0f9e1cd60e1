"""Multiplies axes out into points."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from sweep.core.errors import InputError
from sweep.core.point import (
    DEFAULT_LAYOUT,
    Params,
    Point,
    extents,
    format_extents,
    point_id,
    spell_call,
)
from sweep.planning.grids import EXTENTS, Grid
from sweep.planning.module_template import fill
from sweep.planning.values import LARGEST_SIZE
from sweep.workloads.catalog import SPECS
from sweep.workloads.spec import Spec

MAX_POINTS = 1_000_000


def expand(grids: Sequence[Grid], max_seq_len: int | None = None) -> list[Point]:
    """Of identical points the first is kept, with its series and case."""
    if (count := sum(grid.size for grid in grids)) > MAX_POINTS:
        raise InputError(
            f"params: the axes give {count:,} points, past the limit of {MAX_POINTS:,}"
        )
    points: dict[str, Point] = {}
    for grid in grids:
        for point in _points(grid, max_seq_len):
            first = points.setdefault(point.id, point)
            if first.reference != point.reference:
                raise InputError(
                    f"{grid.series.key}: it has the same module and points as {first.series}, but "
                    "another reference. Identical points are run once, so keep one of the two."
                )
    if not points:
        if max_seq_len is None or not any(next(_matching(grid), None) for grid in grids):
            raise InputError(f"{grids[0].series.key}.where: no point has these values")
        raise InputError(f"max_seq_len: {max_seq_len} leaves no point to measure")
    return list(points.values())


def _points(grid: Grid, max_seq_len: int | None) -> Iterator[Point]:
    series = grid.series
    spec = SPECS[series.workload]
    for of_workload, chosen, own in _matching(grid):
        if max_seq_len is not None and of_workload.get("seq_len", 0) > max_seq_len:
            continue
        _refuse_conflicts(spec, grid, of_workload)
        params = {**of_workload, **own}
        named = {**_for_templates(grid, of_workload), **own}
        module, inputs = fill(series.module, named), fill(series.inputs, named)
        is_plain = inputs is None and series.layout == DEFAULT_LAYOUT
        called = module if is_plain else spell_call(module, inputs, series.layout)
        yield Point(
            point_id(series.workload, series.requested, called, {**chosen, **own}),
            series.name,
            grid.case_name,
            series.workload,
            series.requested,
            params,
            module,
            fill(series.reference, named),
            list(own) if module else None,
            inputs=inputs,
            layout=series.layout,
            requires=series.requires,
        )


def _for_templates(grid: Grid, params: Params) -> dict[str, Any]:
    """What a module's `${point:NAME}` may name, besides its own axes."""
    if grid.series.module is None:
        return {}
    if isinstance(params["resolution"], str) and "resolution" in grid.series.named:
        raise InputError(
            f"{grid.series.key}: its ${{point:resolution}} has no one value at the extents "
            f"{params['resolution']}. Use ${{point:extents}}, a list, or ${{point:seq_len}}."
        )
    return {**params, EXTENTS: list(extents(params))}


def _matching(grid: Grid) -> Iterator[tuple[Params, Params, Params]]:
    """Each point's two results of `_complete`, and the values of its module's own axes."""
    spec = SPECS[grid.series.workload]
    own_names = [name for name in grid.series.module_axes if name in grid.axes]
    # The length changes fastest, so that the points of a curve stand together.
    names = sorted(grid.axes, key=lambda name: name == "resolution")
    for combination in product(*(grid.axes[name].values for name in names)):
        given = dict(zip(names, combination, strict=True))
        own = {name: given.pop(name) for name in own_names}
        params, chosen = _complete(spec, given | _set_by_extents(given))
        if _is_wanted(grid, {**params, **own}):
            yield params, chosen, own


def _set_by_extents(given: Params) -> dict[str, Any]:
    """32x32 is the point `data_dim: 2, resolution: 32`."""
    if not isinstance(given.get("resolution"), str):
        return {}
    sizes = extents(given)
    resolution = sizes[0] if len(set(sizes)) == 1 else format_extents(sizes)
    return {"data_dim": len(sizes), "resolution": resolution}


def _is_wanted(grid: Grid, params: Params) -> bool:
    def has(name: str, value: Any) -> bool:
        setting = {name: value}
        return (setting | _set_by_extents(setting)).items() <= params.items()

    return all(any(has(name, v) for v in wanted.values) for name, wanted in grid.where.items())


def _complete(spec: Spec, given: Params) -> tuple[Params, Params]:
    """All of the workload's parameters, and those that differ from their defaults."""
    params: dict[str, Any] = {}
    chosen = dict(given)
    for parameter in spec.parameters:
        default = parameter.default_for(params)
        params[parameter.name] = given.get(parameter.name, default)
        if params[parameter.name] == default:
            chosen.pop(parameter.name, None)
    return params | {name: derive(params) for name, derive in spec.derived.items()}, chosen


def _refuse_conflicts(spec: Spec, grid: Grid, params: Params) -> None:
    conflict = spec.conflict(params)
    if params.get("seq_len", 0) > LARGEST_SIZE:
        conflict = "resolution", f"{params['resolution']} gives more than 2**62 tokens"
    if conflict is not None:
        name, problem = conflict
        if name in grid.axes:
            raise InputError(f"{grid.axes[name].key}: {problem}")
        raise InputError(f"params.{name}: it is not set, and its default of {problem}")
