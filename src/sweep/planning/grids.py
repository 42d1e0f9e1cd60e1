"""Pairs each series with each case, and settles the axes that the pair takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sweep.core.errors import InputError, suggest
from sweep.core.point import Scalar
from sweep.core.row import COLUMNS
from sweep.planning import values
from sweep.planning.axes import axis
from sweep.planning.module_template import named_parameters
from sweep.planning.series import Series
from sweep.workloads.catalog import DERIVED, PARAMETERS, SPECS, parameters_of
from sweep.workloads.spec import Parameter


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


def taken_parameters(series: Series) -> list[str]:
    """Its workload's, then any others that its module's arguments name."""
    spec = SPECS[series.workload]
    named = named_parameters([series.module, series.reference])
    names = [parameter.name for parameter in spec.parameters] + named
    return [name for name in dict.fromkeys(names) if name not in spec.derived]


def read_grids(all_series: Sequence[Series], params: Any, cases: Any) -> list[Grid]:
    """A case overrides `params`, and a series' own parameters override both."""
    taken = {name for series in all_series for name in taken_parameters(series)}
    known = PARAMETERS | parameters_of(series.workload for series in all_series)
    unused = "no workload of this experiment takes it"
    shared = _axes("params", params, taken, known, unused)
    by_case: dict[str | None, dict[str, Axis]] = {
        name: _axes(f"cases.{name}", case, taken, known, unused)
        for name, case in values.mapping("cases", cases).items()
    }
    grids = []
    for series in all_series:
        names = taken_parameters(series)
        refusal = f"{series.workload} does not take it"
        own = _axes(f"{series.key}.params", series.params, set(names), known, refusal)
        where = _axes(f"{series.key}.where", series.where, set(names), known, refusal)
        for case_name, case in (by_case or {None: {}}).items():
            given = shared | case | own
            _require(series, case_name, [name for name in names if name not in given])
            _refuse_others_values(series, given)
            axes = {name: given[name] for name in names if name in given}
            grids.append(Grid(series, case_name, axes, where))
    return grids


def _axes(
    section: str, given: Any, taken: set[str], known: Mapping[str, Parameter], refusal: str
) -> dict[str, Axis]:
    axes = {}
    for name, value in values.mapping(section, given).items():
        key = f"{section}.{name}"
        if name in DERIVED:
            raise InputError(
                f"{key}: it follows from the other parameters. Set resolution instead."
            )
        if name in COLUMNS:
            raise InputError(f"{key}: a fixed column of the results has this name; choose another")
        if name not in taken:
            raise InputError(f"{key}: {refusal}. {suggest(name, taken)}")
        axes[name] = Axis(key, axis(key, value, known.get(name)))
    return axes


def _refuse_others_values(series: Series, given: Mapping[str, Axis]) -> None:
    """A value may suit one workload of the experiment and not this one."""
    for parameter in SPECS[series.workload].parameters:
        if (found := given.get(parameter.name)) is not None:
            try:
                axis(found.key, list(found.values), parameter)
            except InputError as error:
                raise InputError(
                    f"{error}, for {series.workload}. Give its series a value of its own."
                ) from error


def _require(series: Series, case_name: str | None, missing: Sequence[str]) -> None:
    spec = SPECS[series.workload]
    optional = {parameter.name for parameter in spec.parameters if parameter.default is not None}
    for name in missing:
        if name not in optional:
            where = "params" if case_name is None else f"params or cases.{case_name}"
            raise InputError(f"{series.key}: it needs {name}, which is not set. Add it to {where}.")
