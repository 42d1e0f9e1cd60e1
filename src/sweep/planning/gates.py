"""Reads the `gates` section."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any

from sweep.core.errors import InputError, suggest
from sweep.core.gate import BEYOND_REACH, REDUCTIONS, Gate
from sweep.core.point import Point, Scalar
from sweep.core.row import COLUMNS, Kind
from sweep.planning import values
from sweep.planning.axes import axis, module_axis
from sweep.planning.series import Series
from sweep.workloads.catalog import DERIVED, PARAMETERS

_KEYS = [field.name for field in fields(Gate) if field.name != "name"]
_NUMERIC = [name for name, kind in COLUMNS.items() if kind in (Kind.INT, Kind.FLOAT)]
_TEXT = [name for name, kind in COLUMNS.items() if kind is Kind.TEXT]


def read_gates(section: Any, series: Sequence[Series], points: Sequence[Point]) -> list[Gate]:
    """A gate set to null is dropped."""
    entries = values.mapping("gates", section)
    gates = [_gate(name, entry, series) for name, entry in entries.items() if entry is not None]
    planned = {point.series for point in points}
    for gate in gates:
        if empty := {*gate.series, *gate.relative_to} - planned:
            raise InputError(
                f"gates.{gate.name}: the series {min(empty)} has no point. Each is past "
                "max_seq_len, or is the same as a point of an earlier series."
            )
    return gates


def _gate(name: str, given: Any, series: Sequence[Series]) -> Gate:
    key = f"gates.{name}"
    entry = values.mapping(key, given, _KEYS)
    column = values.text(f"{key}.column", entry.get("column"))
    if column not in _NUMERIC:
        raise InputError(f"{key}.column: no numeric column {column!r}. {suggest(column, _NUMERIC)}")
    low, high, slack = (
        None if entry.get(bound) is None else values.number(f"{key}.{bound}", entry[bound])
        for bound in ("min", "max", "slack")
    )
    if low is None and high is None:
        raise InputError(f"{key}: a gate needs `min` or `max`; without them it could not fail")
    if low is not None and high is not None and low > high:
        raise InputError(f"{key}: min {low:g} is above max {high:g}")
    if slack is not None and slack < 0:
        raise InputError(f"{key}.slack: {slack:g} is negative")
    judged = _series(f"{key}.series", entry.get("series"), series)
    rivals = _series(f"{key}.relative_to", entry.get("relative_to"), series)
    if both := set(judged) & set(rivals):
        raise InputError(f"{key}.relative_to: {min(both)} would be compared with itself")
    per_doubling = values.boolean(f"{key}.per_doubling", entry.get("per_doubling") or False)
    if per_doubling and rivals:
        raise InputError(
            f"{key}: per_doubling sets a series against itself, and relative_to against others. "
            "Write a gate for each."
        )
    excuse = values.texts(f"{key}.excuse", entry.get("excuse"))
    return Gate(
        name,
        column,
        judged,
        _where(f"{key}.where", entry.get("where"), series),
        rivals,
        values.choice(f"{key}.reduce", entry.get("reduce", "each"), REDUCTIONS),
        low,
        high,
        slack or 0.0,
        per_doubling,
        [values.choice(f"{key}.excuse", status, BEYOND_REACH) for status in excuse],
    )


def _series(key: str, given: Any, series: Sequence[Series]) -> list[str]:
    known = [one.name for one in series]
    names = values.texts(key, given)
    for name in names:
        if name not in known:
            gate = key.rpartition(".")[0]
            raise InputError(
                f"{key}: no series {name!r}. {suggest(name, known)} To drop the gate, add ~{gate}"
            )
    return names


def _where(key: str, given: Any, series: Sequence[Series]) -> dict[str, Sequence[Scalar]]:
    """A name may stand for a module's axis in some rows, and for something of sweep's in others."""
    ours = [*DERIVED, *(name for one in series for name in one.workload_parameters), *_TEXT]
    of_modules = [name for one in series for name in one.module_axes]
    allowed: dict[str, Sequence[Scalar]] = {}
    for name, value in values.mapping(key, given, [*ours, *of_modules]).items():
        if name not in of_modules:
            allowed[name] = _our_values(f"{key}.{name}", value, name)
            continue
        allowed[name] = module_axis(f"{key}.{name}", value, name)
        for item in value if isinstance(value, list) else [value]:
            with suppress(InputError):
                also = _our_values(key, item, name) if name in ours else ()
                allowed[name] = [*allowed[name], *(v for v in also if v not in allowed[name])]
    return allowed


def _our_values(key: str, given: Any, name: str) -> Sequence[Scalar]:
    return values.texts(key, given) if name in _TEXT else axis(key, given, PARAMETERS.get(name))
