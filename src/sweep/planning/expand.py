"""Multiplies axes out into points."""

import logging
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from sweep.core.errors import InputError
from sweep.core.point import DEFAULT_LAYOUT, Params, Point, extents, point_id, spell_call
from sweep.planning.grids import EXTENTS, Grid
from sweep.planning.module_template import fill
from sweep.planning.settings import Settings, set_by_extents
from sweep.planning.values import LARGEST_SIZE

MAX_POINTS = 1_000_000

# For (the case that keeps it, the case that loses it): a point that both reach, by other formulas.
Gaps = dict[tuple[str | None, str | None], Point]

log = logging.getLogger(__name__)


def expand(grids: Sequence[Grid], max_seq_len: int | None = None) -> list[Point]:
    """Of identical points the first is kept, with its series and case."""
    if (count := sum(grid.size for grid in grids)) > MAX_POINTS:
        raise InputError(
            f"params: the axes give {count:,} points, past the limit of {MAX_POINTS:,}"
        )
    points: dict[str, Point] = {}
    gaps: Gaps = {}
    for grid in grids:
        for settings in _matching(grid):
            if max_seq_len is not None and settings.get("seq_len", 0) > max_seq_len:
                continue
            point = _point(grid, settings)
            first = points.setdefault(point.id, point)
            if first.reference != point.reference:
                raise InputError(
                    f"{grid.series.key}: it has the same module and points as {first.series}, but "
                    "another reference. Identical points are run once, so keep one of the two."
                )
            if first.series == point.series and first.formulas != point.formulas and point.seq_len:
                gaps.setdefault((first.case_name, point.case_name), point)
    _note_gaps(gaps)
    if not points:
        if max_seq_len is None or not any(next(_matching(grid), None) for grid in grids):
            raise InputError(f"{grids[0].series.key}.where: no point has these values")
        raise InputError(f"max_seq_len: {max_seq_len} leaves no point to measure")
    return list(points.values())


def _note_gaps(gaps: Gaps) -> None:
    for (keeping, losing), point in gaps.items():
        log.warning(
            "cases.%s: its curves will lack the points that it shares with cases.%s, as at "
            "seq_len=%s, since identical points are run once. To keep them, give each case a run.",
            *(losing, keeping, point.seq_len),
        )


def _matching(grid: Grid) -> Iterator[Settings]:
    # The length changes fastest, so that the points of a curve stand together.
    names = sorted(grid.axes, key=lambda name: name == "resolution")
    # A formula is worked out only at the points that the other conditions leave.
    conditions = sorted(grid.where.items(), key=lambda item: item[0] in grid.formulas)
    for combination in product(*(grid.axes[name].values for name in names)):
        settings = Settings(grid, dict(zip(names, combination, strict=True)))
        if all(any(_has(settings, name, v) for v in axis.values) for name, axis in conditions):
            yield settings


def _has(settings: Settings, name: str, value: Any) -> bool:
    wanted = set_by_extents({name: value}) or {name: value}
    return all(settings.value(key) == wanted[key] for key in wanted)


def _point(grid: Grid, settings: Settings) -> Point:
    series = grid.series
    of_workload = {name: settings.value(name) for name in settings}
    own = {name: settings.value(name) for name in series.module_axes if name in grid.axes}
    _refuse_conflicts(grid, of_workload)
    named = _for_templates(grid, of_workload) | own
    module, inputs = fill(series.module, named), fill(series.inputs, named)
    takes_x_as_usual = inputs is None and series.layout == DEFAULT_LAYOUT
    called = module if takes_x_as_usual else spell_call(module, inputs, series.layout)
    return Point(
        point_id(series.workload, series.requested, called, settings.chosen(of_workload) | own),
        series.name,
        grid.case_name,
        series.workload,
        series.requested,
        of_workload | own,
        module,
        fill(series.reference, named),
        list(own) if module else None,
        settings.formulas() or None,
        inputs,
        series.layout,
        series.requires,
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


def _refuse_conflicts(grid: Grid, params: Params) -> None:
    conflict = grid.series.spec.conflict(params)
    if params.get("seq_len", 0) > LARGEST_SIZE:
        conflict = "resolution", f"{params['resolution']} gives more than 2**62 tokens"
    if conflict is not None:
        name, problem = conflict
        if name in grid.axes:
            raise InputError(f"{grid.axes[name].key}: {problem}")
        raise InputError(f"params.{name}: it is not set, and its default of {problem}")
