"""Says which rows of one series are at the same point as a row of another.

Two series seldom have equal parameters: attention has `num_heads` and Hyena has not, and a series
may set `compile` for itself. So two rows are at the same point if they agree in length and in
every parameter that both have and that is not one of the two series' own.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sweep.core.module_axes import READ_AS_PARAMETERS
from sweep.core.row import Row
from sweep.results.rows import (
    derived,
    group_by,
    left_at_default,
    module_axes,
    parameter,
    parameters,
)
from sweep.workloads.catalog import PARAMETER_COLUMNS


def counterparts(rows: Sequence[Row], others: Sequence[Row]) -> list[list[Row]]:
    """For each of `rows`, the `others` at its point: several, if they have an axis of their own."""
    others_by_case = group_by(others, lambda row: row.get("case_name"))
    within_case = {
        case: _Index(members, others_by_case.get(case, []), own_sizes=True)
        for case, members in group_by(rows, lambda row: row.get("case_name")).items()
    }
    # A point that two cases share is planned once, in the first of them.
    anywhere = _Index(rows, others, own_sizes=False)
    return [within_case[row.get("case_name")].find(row) or anywhere.find(row) for row in rows]


def namesakes(rows: Sequence[Row]) -> set[str]:
    """The axes of users' modules that share only their name with a parameter of other rows.

    They have no value in common with it, or nobody has set the parameter.
    """
    axes = defaultdict(set)
    for row in rows:
        for name, value in module_axes(row).items():
            axes[name].add(_distinct(value))
    found = set()
    for name in axes.keys() & PARAMETER_COLUMNS:
        others = [row for row in rows if name in row and name not in module_axes(row)]
        apart = axes[name].isdisjoint(_distinct(row[name]) for row in others)
        if others and (apart or (name not in READ_AS_PARAMETERS and left_at_default(others, name))):
            found.add(name)
    return found


def _distinct(value: Any) -> tuple[bool, Any]:
    """To Python, 0 is False."""
    return isinstance(value, bool), value


class _Index:
    def __init__(self, rows: Sequence[Row], others: Sequence[Row], own_sizes: bool) -> None:
        ours, theirs = _values(rows), _values(others)
        # Within a case, two series may each work out a parameter in their own way.
        worked_out = {n for row in (*rows, *others) for n in derived(row)} if own_sizes else set()
        self._names = [
            name
            for name in (ours.keys() & theirs.keys()) - namesakes([*rows, *others])
            if name == "seq_len"
            or not (name in worked_out or _is_own(name, ours[name], theirs[name], own_sizes))
        ]
        self._others = group_by(others, self._key)

    def find(self, row: Row) -> list[Row]:
        found = self._others.get(self._key(row), [])
        return [other for other in found if _agree_in_derived(row, other)] or found

    def _key(self, row: Row) -> tuple[Any, ...]:
        return tuple(parameter(row, name) for name in self._names)


def _agree_in_derived(one: Row, other: Row) -> bool:
    values = ((parameter(one, n), parameter(other, n)) for n in {*derived(one), *derived(other)})
    return all(ours == theirs for ours, theirs in values if None not in (ours, theirs))


def _values(rows: Sequence[Row]) -> dict[str, set[Any]]:
    values = defaultdict(set)
    for row in rows:
        for name, value in parameters(row).items():
            values[name].add(value)
    return values


def _is_own(name: str, ours: set[Any], theirs: set[Any], own_sizes: bool) -> bool:
    """A size that both series sweep, or that they share a value of, is part of the point."""
    if name != "resolution" and any(isinstance(value, bool | str) for value in ours):
        return len(theirs) == 1 or ours.isdisjoint(theirs)
    return own_sizes and ours.isdisjoint(theirs) and 1 in (len(ours), len(theirs))
