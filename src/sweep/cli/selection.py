"""`--where`, which `collate`, `report` and `compare` share: which rows."""

import argparse
import logging
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.errors import InputError, suggest
from sweep.core.point import Scalar
from sweep.planning import values
from sweep.planning.axes import axis
from sweep.results.axis_columns import axis_values, having
from sweep.results.order import numbers_first
from sweep.results.schema import SCALAR_TYPES
from sweep.workloads.catalog import PARAMETERS

MOST_VALUES_LISTED = 12

Test = Callable[[Any], bool]

log = logging.getLogger(__name__)


def add_where(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="keep the rows with this value in a column: dtype=bf16, series=a,b, seq_len=64K..16M",
    )


def select(table: pa.Table, conditions: Sequence[str]) -> pa.Table:
    """The rows that meet every condition. It is an error if there are none."""
    for condition in conditions:
        key, equals, text = (part.strip() for part in condition.partition("="))
        if not equals:
            raise InputError(f"--where {condition}: expected KEY=VALUE, such as data_dim=2")
        table = table.filter(_meeting(table, key, text))
    return table


def _meeting(table: pa.Table, key: str, text: str) -> pa.ChunkedArray:
    """`key` may name a column in some rows, and an axis of the user's module in others."""
    axes = axis_values(table)
    if key == "resolution" and "x" in text.lower():
        return _with_extents(table, text)
    if key not in (names := [*table.schema.names, *axes]):
        raise InputError(f"--where {key}: no such column. {suggest(key, names)}")
    own = axes.get(key, {})
    has_column = key in table.schema.names and table[key].type in SCALAR_TYPES.values()
    if not (has_column or own):
        raise InputError(f"--where {key}: only columns of text, numbers or booleans can choose")
    in_column = pc.unique(table[key]).drop_null().to_pylist() if has_column else []
    present = [*in_column, *own.values()]
    # A label may itself hold a comma.
    items = [text] if text in present else _items(text)
    tests = {
        type_: [_own_test(key, i, type_) if own else _test(key, i, type_) for i in items]
        for type_ in set(map(type, present))
    }

    def wanted(value: Scalar) -> bool:
        return any(test(value) for test in tests[type(value)])

    mask = having(table, [listed for listed, value in own.items() if wanted(value)])
    if chosen := list(filter(wanted, in_column)):
        mask = pc.or_(mask, pc.is_in(table[key], pa.array(chosen, table[key].type)))
    if not pc.any(mask).as_py():
        raise _no_match(key, text, present)
    for index, item in enumerate(items):
        if not any(tests[type(value)][index](value) for value in present):
            log.warning("%s", _no_match(key, item, present))
    return mask


def _with_extents(table: pa.Table, text: str) -> pa.ChunkedArray:
    """`resolution` is null in a row whose extents are unequal."""
    wanted = axis("--where resolution", _items(text), PARAMETERS["resolution"])
    spelt = pc.binary_join(table["extents"].cast(pa.list_(pa.string())), "x")
    mask = pc.or_(
        pc.is_in(spelt, pa.array([one for one in wanted if isinstance(one, str)], pa.string())),
        pc.is_in(table["resolution"], pa.array([n for n in wanted if type(n) is int], pa.int64())),
    )
    if not pc.any(mask).as_py():
        raise _no_match("resolution", text, spelt.unique().drop_null().to_pylist())
    return mask


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.strip("[]").split(",")]


def _no_match(key: str, text: str, present: Sequence[Scalar]) -> InputError:
    ordered = list(dict.fromkeys(map(str, sorted(present, key=numbers_first))))
    known = ", ".join(ordered[:MOST_VALUES_LISTED]) or "no value"
    more = ", ..." if len(ordered) > MOST_VALUES_LISTED else ""
    return InputError(f"--where {key}={text}: no row matches. {key} has: {known}{more}")


def _own_test(key: str, item: str, type_: type) -> Test:
    """An axis may hold values of any type, so an item need not suit each."""
    try:
        test = _test(key, item, type_)
    except InputError:
        return lambda value: bool(value == item)
    return lambda value: value == item or test(value)


def _test(key: str, item: str, type_: type) -> Test:
    name = f"--where {key}"
    if type_ in (int, float):
        first, dots, last = item.partition("..")
        low, high = _number(name, first), _number(name, last if dots else first)
        return lambda value: bool(low <= value <= high)
    if type_ is bool:
        wanted: object = values.boolean(name, item)
    else:
        wanted = axis(name, item, PARAMETERS[key])[0] if key in PARAMETERS else item
    return lambda value: bool(value == wanted)


def _number(name: str, text: str) -> float:
    return float(values.as_number(text) or values.number(name, text))
