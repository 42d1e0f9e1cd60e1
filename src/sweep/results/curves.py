"""Says which rows lie on one curve, which has at most one point at each length."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from sweep.core.row import Row
from sweep.results.order import natural
from sweep.results.rows import derived, group_by, length, settings


def curve_key(row: Row) -> Hashable:
    return row["run_id"], row["series"], frozenset(settings(row).items())


def unstacked(rows: Sequence[Row]) -> list[Sequence[Row]]:
    """Parts in which a length has one shape, and a curve one row of that length.

    32x128 is as long as 64x64, and two cases may work out a parameter in different ways. Such rows
    go to the parts of their cases if that is enough, and else take turns.
    """
    turns = _turns(rows)
    if len(set(turns)) == 1:
        return [rows]
    cases = list(group_by(rows, lambda row: row.get("case_name")).values())
    if all(len(set(_turns(case))) == 1 for case in cases):
        return list(cases)
    parts = group_by(range(len(rows)), turns.__getitem__)
    return [[rows[index] for index in parts[turn]] for turn in sorted(parts)]


def _turns(rows: Sequence[Row]) -> list[tuple[int, int]]:
    shapes = _ranks(rows, lambda r: (length(r), r.get("data_dim")), lambda r: r.get("resolution"))
    worked_out = _ranks(rows, lambda r: (curve_key(r), r.get("resolution")), derived)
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
