"""The values of one point's parameters: given, worked out by a formula, or left to a default."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sweep.core.errors import InputError
from sweep.core.point import LENGTH_PARAMS, Params, Scalar, extents, format_extents
from sweep.planning.axes import axis
from sweep.planning.formula import Formula
from sweep.planning.grids import Grid

BY_DEFAULT = "its default"  # in place of a formula, for a default that follows one


def set_by_extents(given: Params) -> dict[str, Any]:
    """32x32 is the point `data_dim: 2, resolution: 32`."""
    if not isinstance(resolution := given.get("resolution"), str):
        return {}
    sizes = extents({"resolution": resolution})
    resolution = sizes[0] if len(set(sizes)) == 1 else format_extents(sizes)
    return {"data_dim": len(sizes), "resolution": resolution}


class Settings(Mapping[str, Any]):
    """As a mapping, what the workload sees. `value` also knows the axes of the user's module.

    Each value is settled when it is first asked for. So formulas may stand in any order, and one
    need not work out at a point that `where` or `max_seq_len` leaves out.
    """

    def __init__(self, grid: Grid, given: Mapping[str, Scalar | Formula]) -> None:
        self._grid = grid
        self._series = grid.series
        self._values = {**given, **set_by_extents(given)}
        self._formulas = {n: v for n, v in self._values.items() if isinstance(v, Formula)}
        for name in self._formulas:
            del self._values[name]
        self._given = [*self._values, *self._formulas]
        self._asking: list[str] = []  # those being settled, the outermost first
        self._sources: dict[str, set[str]] = {}  # all that each settled one rests on

    def __getitem__(self, name: str) -> Any:
        if name not in self._series.workload_parameters and name not in self._series.spec.derived:
            raise KeyError(name)
        return self.value(name)

    def __iter__(self) -> Iterator[str]:
        return iter((*self._series.workload_parameters, *self._series.spec.derived))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def value(self, name: str) -> Any:
        if name not in self._values:
            if name in self._asking:
                self._refuse_cycle(self._asking[self._asking.index(name) :])
            self._asking.append(name)
            self._values[name] = self._settle(name)
            self._asking.pop()
        if self._asking:
            self._sources.setdefault(self._asking[-1], set()).update(
                (name, *self._sources.get(name, ()))
            )
        return self._values[name]

    def chosen(self, params: Params) -> dict[str, Any]:
        """Those of the workload's `params` that differ from their defaults."""
        known = self._series.workload_parameters
        return {
            name: params[name]
            for name in self._given
            if name in known and params[name] != known[name].default_for(params)
        }

    def formulas(self) -> dict[str, str]:
        """Of all that were worked out, with any default that one makes change with the length."""
        followers = {
            name: BY_DEFAULT
            for name, sources in self._sources.items()
            if name in self._series.workload_parameters
            and not sources.isdisjoint(self._formulas)
            and not sources.isdisjoint(LENGTH_PARAMS)
        }
        return followers | {name: formula.text for name, formula in self._formulas.items()}

    def _settle(self, name: str) -> Any:
        if name in self._formulas:
            return self._work_out(name, self._formulas[name])
        if name in self._series.workload_parameters:
            return self._series.workload_parameters[name].default_for(self)
        return self._series.spec.derived[name](self)

    def _work_out(self, name: str, formula: Formula) -> Scalar:
        key = self._grid.axes[name].key
        known = {other: self.value(other) for other in formula.parameters.values()}
        place = ", ".join(f"{other}={value}" for other, value in known.items())
        try:
            result = formula.evaluate(known.__getitem__)
            parameter = self._series.workload_parameters.get(name)
            return axis(key, result, parameter and replace(parameter, takes_extents=False))[0]
        except ArithmeticError as error:
            raise InputError(f"{key}: {formula.text} fails at {place}: {error}") from error
        except InputError as error:
            raise InputError(
                f"{error}. That is {formula.text} at {place}. Round it with //, bound it with "
                "min and max, or leave the point out."
            ) from error

    def _refuse_cycle(self, names: list[str]) -> None:
        first = next(name for name in names if name in self._formulas)
        raise InputError(
            f"{self._grid.axes[first].key}: it cannot be worked out, because of the cycle "
            + " -> ".join([*names, names[0]])
        )
