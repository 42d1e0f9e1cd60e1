"""Pairs each series with each case, and settles the axes that the pair takes."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sweep.core.errors import InputError, suggest
from sweep.core.module_axes import READ_AS_PARAMETERS, RESERVED
from sweep.core.point import Scalar, extents
from sweep.core.row import COLUMNS
from sweep.planning import values
from sweep.planning.axes import axis, module_axis
from sweep.planning.series import Series
from sweep.workloads.catalog import DERIVED, SPECS, parameters_of
from sweep.workloads.spec import Parameter

EXTENTS = "extents"  # A module may name the point's, unless it has an axis of this name.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Axis:
    key: str  # where it stands in the configuration
    values: Sequence[Scalar]


@dataclass(frozen=True)
class Grid:
    series: Series
    case_name: str | None
    axes: Mapping[str, Axis]
    where: Mapping[str, Axis]  # only the points with these values count

    @property
    def size(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes.values())


@dataclass(frozen=True)
class _Section:
    """One mapping of names to values. Workloads and users' modules each read it their own way."""

    parameters: Mapping[str, Axis]
    module_axes: Mapping[str, Axis]

    def taken_by(self, series: Series) -> dict[str, Axis]:
        return {
            **{n: self.parameters[n] for n in series.workload_parameters if n in self.parameters},
            **{n: self.module_axes[n] for n in series.module_axes if n in self.module_axes},
        }


def read_grids(all_series: Sequence[Series], params: Any, cases: Any) -> list[Grid]:
    """A case overrides `params`, and a series' own parameters override both."""
    known = parameters_of(series.workload for series in all_series)
    unused = "no workload of this experiment takes it"
    shared = _section("params", params, all_series, known, unused)
    by_case: dict[str | None, _Section] = {
        name: _section(f"cases.{name}", case, all_series, known, unused)
        for name, case in values.mapping("cases", cases).items()
    }
    grids = []
    for series in all_series:
        names = [*series.workload_parameters, *series.module_axes]
        refusal = f"{series.workload} does not take it"
        own = _section(f"{series.key}.params", series.params, [series], known, refusal)
        where = _section(f"{series.key}.where", series.where, [series], known, refusal)
        for case_name, case in (by_case or {None: _Section({}, {})}).items():
            given = shared.taken_by(series) | case.taken_by(series) | own.taken_by(series)
            _require(series, case_name, given)
            _refuse_others_values(series, given)
            _check_extents(series, given)
            axes = {name: given[name] for name in names if name in given}
            grids.append(Grid(series, case_name, axes, where.taken_by(series)))
    return grids


def _section(
    section: str, given: Any, takers: Sequence[Series], known: Mapping[str, Parameter], refusal: str
) -> _Section:
    of_workloads = {name for series in takers for name in series.workload_parameters}
    of_modules = {name for series in takers for name in series.module_axes}
    parameters, module_axes = {}, {}
    for name, value in values.mapping(section, given).items():
        key = f"{section}.{name}"
        if name in of_modules:
            module_axes[name] = Axis(key, module_axis(key, value, name))
        elif name in DERIVED:
            raise InputError(
                f"{key}: it follows from the other parameters. Set resolution instead."
            )
        elif name in RESERVED and name in COLUMNS:
            raise InputError(f"{key}: a fixed column of the results has this name; choose another")
        elif name not in of_workloads:
            raise InputError(f"{key}: {refusal}. {suggest(name, of_workloads | of_modules)}")
        if name in of_modules and name not in READ_AS_PARAMETERS:
            _note_later_name(key, name, takers)
        elif name in of_workloads:
            try:
                parameters[name] = Axis(key, axis(key, value, known[name]))
            except InputError as error:
                if name not in of_modules:
                    raise
                log.warning(
                    "%s. So only your module takes this axis, and no built-in series. "
                    "To end this note, move it to the `params` of the module's series.",
                    error,
                )
    return _Section(parameters, module_axes)


def _note_later_name(key: str, name: str, takers: Sequence[Series]) -> None:
    """An experiment that is older than the parameter must keep its points."""
    left_out = [s.name for s in takers if name in s.workload_parameters and name not in s.params]
    if left_out:
        log.warning(
            "%s: your module uses this name, so the axis is its alone, and not that of %s. To give "
            "it to such a series too, set %s in that series' own `params`. To end this note, move "
            "it to the `params` of the module's series.",
            *(key, ", ".join(left_out), name),
        )


def _check_extents(series: Series, given: Mapping[str, Axis]) -> None:
    """They set `data_dim`, which must be one that the workload takes."""
    lengths = given.get("resolution", Axis("", ()))
    counts = {v: len(extents({"resolution": v})) for v in lengths.values if isinstance(v, str)}
    for value, count in counts.items():
        allowed = parameters_of([series.workload])["data_dim"].choices
        if count not in allowed:
            raise InputError(
                f"{lengths.key}: {value} has {count} axes, and {series.workload} takes "
                + " or ".join(map(str, allowed))
            )
    stated = given.get("data_dim")
    if (
        stated
        and len(counts) == len(lengths.values)
        and {*stated.values}.isdisjoint(counts.values())
    ):
        log.warning(
            "%s: it has no effect on %s, because the extents in %s set data_dim.",
            *(stated.key, series.name, lengths.key),
        )


def _refuse_others_values(series: Series, given: Mapping[str, Axis]) -> None:
    """A value may suit one workload of the experiment and not this one."""
    for parameter in SPECS[series.workload].parameters:
        found = given.get(parameter.name)
        if found is not None and parameter.name not in series.module_axes:
            try:
                axis(found.key, list(found.values), parameter)
            except InputError as error:
                raise InputError(
                    f"{error}, for {series.workload}. Give its series a value of its own."
                ) from error


def _require(series: Series, case_name: str | None, given: Mapping[str, Axis]) -> None:
    spec = SPECS[series.workload]
    optional = {parameter.name for parameter in spec.parameters if parameter.default is not None}
    for name in (*series.workload_parameters, *series.named):
        if name not in {*given, *optional, *spec.derived, EXTENTS}:
            where = "params" if case_name is None else f"params or cases.{case_name}"
            raise InputError(f"{series.key}: it needs {name}, which is not set. Add it to {where}.")
