"""Pairs each series with each case, and settles the axes that the pair takes."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sweep.core.errors import InputError, suggest
from sweep.core.module_axes import MODULE
from sweep.core.point import extents
from sweep.planning import values
from sweep.planning.axes import axis
from sweep.planning.formula import Formula
from sweep.planning.module_template import named_parameters
from sweep.planning.sections import CASE_NAME, Axis, Section, read_section, read_where
from sweep.planning.series import Series
from sweep.workloads.catalog import parameters_of
from sweep.workloads.spec import Parameter

EXTENTS = "extents"  # A module may name the point's, unless it has an axis of this name.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Grid:
    series: Series
    case_name: str | None
    axes: Mapping[str, Axis]
    where: Mapping[str, Axis]  # only the points with these values count

    @property
    def size(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes.values())

    @property
    def formulas(self) -> dict[str, Formula]:
        return {name: axis.formula for name, axis in self.axes.items() if axis.formula}


def with_formulas_axes(series: Series, params: Any, cases: Any) -> Series:
    """A name in the formula of a module's axis is an axis of that module too."""
    if series.workload != MODULE:
        return series
    sections = [params, *values.mapping("cases", cases).values(), series.params]
    given = [s.get(name) for s in sections if isinstance(s, Mapping) for name in series.module_axes]
    wider = replace(series, in_formulas=[*series.in_formulas, *named_parameters(given)])
    is_complete = wider.module_axes == series.module_axes
    return series if is_complete else with_formulas_axes(wider, params, cases)


def read_grids(all_series: Sequence[Series], params: Any, cases: Any) -> list[Grid]:
    """A case overrides `params`, and a series' own parameters override both."""
    known = parameters_of(series.workload for series in all_series)
    unused = "no workload of this experiment takes it"
    shared = read_section("params", params, all_series, known, unused)
    by_case: dict[str | None, Section] = {
        name: read_section(f"cases.{name}", case, all_series, known, unused)
        for name, case in values.mapping("cases", cases).items()
    } or {None: Section({}, {})}
    grids = []
    for series in all_series:
        names = [*series.workload_parameters, *series.module_axes]
        refusal = f"{series.workload} does not take it"
        own = read_section(f"{series.key}.params", series.params, [series], known, refusal)
        where = read_where(series, known)
        for case_name in _chosen_cases(by_case, where.pop(CASE_NAME, None)):
            case = by_case[case_name]
            given = shared.taken_by(series) | case.taken_by(series) | own.taken_by(series)
            grid = Grid(series, case_name, {n: given[n] for n in names if n in given}, where)
            _refuse_missing(grid)
            _refuse_unsuited_values(grid, known)
            _check_extents(grid)
            grids.append(grid)
    if not grids:
        raise InputError(f"{all_series[0].key}.where: no point has these values")
    return grids


def _chosen_cases(names: Collection[str | None], wanted: Axis | None) -> list[str | None]:
    if wanted is None:
        return list(names)
    # No error, so that `~cases.NAME` works on any experiment.
    if missing := [str(name) for name in wanted.values if name not in names]:
        log.warning("%s: the experiment has no case %s.", wanted.key, ", ".join(missing))
    return [name for name in names if name in wanted.values]


def _refuse_missing(grid: Grid) -> None:
    series = grid.series
    optional = [name for name, one in series.workload_parameters.items() if one.default is not None]
    available = {*grid.axes, *optional, *series.spec.derived}
    for name in (*series.workload_parameters, *series.named, *grid.where):
        if name not in available and (name != EXTENTS or name in grid.where):
            where = "params" if grid.case_name is None else f"params or cases.{grid.case_name}"
            raise InputError(f"{series.key}: it needs {name}, which is not set. Add it to {where}.")
    for name, formula in grid.formulas.items():
        if missing := set(formula.parameters.values()) - available:
            other = min(missing)
            raise InputError(
                f"{grid.axes[name].key}: it names {other}, which the points of {series.name} do "
                f"not have. {suggest(other, available)}"
            )


def _refuse_unsuited_values(grid: Grid, known: Mapping[str, Parameter]) -> None:
    """A value may suit one workload of the experiment and not this one."""
    for name, parameter in grid.series.workload_parameters.items():
        found = grid.axes.get(name)
        if found is not None and not found.formula and parameter != known[name]:
            try:
                axis(found.key, list(found.values), parameter)
            except InputError as error:
                raise InputError(
                    f"{error}, for {grid.series.workload}. Give its series a value of its own."
                ) from error


def _check_extents(grid: Grid) -> None:
    """They set `data_dim`, which must be one that the workload takes."""
    lengths, stated, series = grid.axes.get("resolution"), grid.axes.get("data_dim"), grid.series
    if lengths is None:
        return
    counts = {v: len(extents({"resolution": v})) for v in lengths.values if isinstance(v, str)}
    for value, count in counts.items():
        allowed = series.workload_parameters["data_dim"].choices
        if count not in allowed:
            raise InputError(
                f"{lengths.key}: {value} has {count} axes, and {series.workload} takes "
                + " or ".join(map(str, allowed))
            )
    is_all = len(counts) == len(lengths.values)
    if stated and is_all and not any(count in stated.values for count in counts.values()):
        log.warning(
            "%s: it has no effect on %s, because the extents in %s set data_dim.",
            *(stated.key, series.name, lengths.key),
        )
