"""Says which rows lie on one curve, which has at most one point at each position.

A row's position is its length, unless `along` has placed it on another parameter's axis.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from sweep.core.point import LENGTH_PARAMS
from sweep.core.row import Row
from sweep.results.order import natural
from sweep.results.rows import (
    derived,
    group_by,
    length,
    module_axes,
    parameter,
    parameters,
    settings,
    spec_of,
    varying,
)

LENGTH = "seq_len"

_PLACE = "place on the x axis"  # a key of a row, and no column


class _Place(NamedTuple):
    x: str
    position: float | None
    moving: frozenset[str]  # the parameters that change with `x`


def along(rows: Sequence[Row], x: str) -> list[Row]:
    """The same rows, on curves along this parameter."""
    if x == LENGTH:
        return list(rows)
    sources = _sources([row for row in rows if x in derived(row)], x)
    placed = []
    for row in rows:
        value = parameter(row, x)
        if type(value) not in (int, float) or _is_no_amount(row, x):
            placed.append(
                row | {_PLACE: _Place(x, None, frozenset({"resolution"} if length(row) else ()))}
            )
            continue
        moving = {*derived(row | {"derived": [x]}), *(sources if x in derived(row) else ())}
        if length(row):  # `seq_len` stands for both.
            moving |= {"resolution", *(LENGTH_PARAMS if moving.intersection(LENGTH_PARAMS) else ())}
        placed.append(row | {_PLACE: _Place(x, value, frozenset(moving))})
    return placed


def _is_no_amount(row: Row, name: str) -> bool:
    if row.get(name) != 0 or name in module_axes(row):
        return False
    known = spec_of(row["workload"]).parameters
    return any(one.name == name and not one.zero_is_amount for one in known)


def _sources(rows: Sequence[Row], x: str) -> list[str]:
    """What `x` was worked out from: a row does not have the formula, so those that settle it."""
    pairs = {
        name: {(parameter(row, name), parameter(row, x)) for row in rows}
        for name in varying([parameters(row) for row in rows])
    }
    return [name for name, found in pairs.items() if len(found) == len(dict(found))]


def x_of(row: Row) -> str:
    return str(row[_PLACE].x) if _PLACE in row else LENGTH


def has_position(row: Row) -> bool:
    return row[_PLACE].position is not None if _PLACE in row else length(row) > 0


def position(row: Row) -> float:
    """Zero for a row without one."""
    return (row[_PLACE].position or 0) if _PLACE in row else length(row)


def moved_to(row: Row, value: float) -> Row:
    """For a row whose workload does not take the x axis's parameter, and so holds at any value."""
    return row | {_PLACE: row[_PLACE]._replace(position=value)}


def curve_settings(row: Row) -> dict[str, Any]:
    """The parameters that stay the same along its curve."""
    if _PLACE not in row:
        return settings(row)
    moving = {*row[_PLACE].moving, *(derived(row).keys() - LENGTH_PARAMS)}
    return {name: value for name, value in parameters(row).items() if name not in moving}


def curve_key(row: Row) -> Hashable:
    return row["run_id"], row["series"], frozenset(curve_settings(row).items())


def unstacked(rows: Sequence[Row]) -> list[Sequence[Row]]:
    """Parts in which a length has one shape, and a curve one row at each position.

    32x128 is as long as 64x64, and two cases may work out a parameter in different ways. Such rows
    go to the parts of their cases if that is enough, and else take turns.
    """
    places = _places_in_stack(rows)
    if len(set(places)) == 1:
        return [rows]
    cases = list(group_by(rows, lambda row: row.get("case_name")).values())
    if all(len(set(_places_in_stack(case))) == 1 for case in cases):
        return list(cases)
    parts = group_by(range(len(rows)), places.__getitem__)
    return [[rows[index] for index in parts[place]] for place in sorted(parts)]


def _places_in_stack(rows: Sequence[Row]) -> list[tuple[int, int]]:
    shapes = _ranks(rows, lambda r: (length(r), r.get("data_dim")), lambda r: r.get("resolution"))
    worked_out = _ranks(rows, lambda r: (curve_key(r), position(r), r.get("resolution")), derived)
    return list(zip(shapes, worked_out, strict=True))


def _ranks(
    rows: Sequence[Row], place: Callable[[Row], Hashable], value: Callable[[Row], Any]
) -> list[int]:
    """Each row's value among the distinct ones at its place."""
    found = {
        key: sorted({str(value(row)) for row in there}, key=natural)
        for key, there in group_by(rows, place).items()
    }
    return [found[place(row)].index(str(value(row))) for row in rows]
