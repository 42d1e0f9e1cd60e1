"""Reads `params`, a case, or a series' own `params` or `where`: names, each with its values."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sweep.core.errors import InputError, suggest
from sweep.core.module_axes import READ_AS_PARAMETERS, RESERVED
from sweep.core.point import Scalar
from sweep.core.row import COLUMNS
from sweep.planning import values
from sweep.planning.axes import axis, module_axis
from sweep.planning.formula import Formula, is_formula
from sweep.planning.series import Series
from sweep.workloads.catalog import DERIVED
from sweep.workloads.spec import Parameter

CASE_NAME = "case_name"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Axis:
    key: str  # where it stands in the configuration
    values: Sequence[Scalar | Formula]  # A formula stands alone.

    @property
    def formula(self) -> Formula | None:
        return self.values[0] if isinstance(self.values[0], Formula) else None


@dataclass(frozen=True)
class Section:
    """Workloads and users' modules each read it their own way."""

    parameters: Mapping[str, Axis]
    module_axes: Mapping[str, Axis]

    def taken_by(self, series: Series) -> dict[str, Axis]:
        return {
            **{n: self.parameters[n] for n in series.workload_parameters if n in self.parameters},
            **{n: self.module_axes[n] for n in series.module_axes if n in self.module_axes},
        }


def read_section(
    section: str, given: Any, takers: Sequence[Series], known: Mapping[str, Parameter], refusal: str
) -> Section:
    of_workloads = {name for series in takers for name in series.workload_parameters}
    of_modules = {name for series in takers for name in series.module_axes}
    parameters, module_axes = {}, {}
    for name, value in values.mapping(section, given).items():
        key = f"{section}.{name}"
        if name in of_modules:
            module_axes[name] = _axis(key, value, partial(module_axis, name=name))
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
                parameters[name] = _axis(key, value, partial(axis, parameter=known[name]))
            except InputError as error:
                if name not in of_modules:
                    raise
                log.warning(
                    "%s. So only your module takes this axis, and no built-in series. "
                    "To end this note, move it to the `params` of the module's series.",
                    error,
                )
    return Section(parameters, module_axes)


def read_where(series: Series, known: Mapping[str, Parameter]) -> dict[str, Axis]:
    """It may name all that a point has before it is measured."""
    section = f"{series.key}.where"
    names = [*series.workload_parameters, *series.spec.derived, *series.module_axes, CASE_NAME]
    where = {}
    for name, value in series.where.items():
        key = f"{section}.{name}"
        if name not in names:
            raise InputError(f"{key}: {series.workload} does not take it. {suggest(name, names)}")
        if any(map(is_formula, value if isinstance(value, list) else [value])):
            raise InputError(f"{key}: `where` takes values, and no formula")
        if name == CASE_NAME:
            where[name] = Axis(key, values.texts(key, value))
        elif name in series.module_axes:
            where[name] = Axis(key, module_axis(key, value, name))
        else:
            where[name] = Axis(key, axis(key, value, known.get(name, Parameter(name, int, 1, ""))))
    return where


def _axis(key: str, given: Any, read: Callable[[str, Any], Sequence[Scalar]]) -> Axis:
    items = given if isinstance(given, list) else [given]
    if not any(map(is_formula, items)):
        return Axis(key, read(key, given))
    if len(items) > 1:
        raise InputError(
            f"{key}: a formula gives each point one value, so it cannot be part of a list. "
            "Put each in a case of its own."
        )
    return Axis(key, [Formula.parse(key, items[0])])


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
