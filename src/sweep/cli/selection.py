"""The options that `report` and `compare` share: which rows, and which time."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.errors import InputError, suggest
from sweep.core.row import METRICS
from sweep.planning import values
from sweep.planning.axes import axis
from sweep.workloads.catalog import PARAMETERS

MOST_VALUES_LISTED = 12


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="keep the rows with this value in a column: dtype=bf16, series=a,b, seq_len=64K..16M",
    )
    parser.add_argument("--metric", choices=METRICS, help="default: the run's own, else ms")


def select(table: pa.Table, conditions: Sequence[str]) -> pa.Table:
    """The rows that meet every condition. It is an error if there are none."""
    for condition in conditions:
        key, equals, text = (part.strip() for part in condition.partition("="))
        if not equals:
            raise InputError(f"--where {condition}: expected KEY=VALUE, such as data_dim=2")
        if key not in table.schema.names:
            raise InputError(f"--where {key}: no such column. {suggest(key, table.schema.names)}")
        column = table[key]
        if pa.types.is_nested(column.type) or pa.types.is_temporal(column.type):
            raise InputError(f"--where {key}: only columns of text, numbers or booleans can choose")
        present = sorted(pc.unique(column).drop_null().to_pylist())
        # A label may itself hold a comma.
        items = [text] if text in present else text.strip("[]").split(",")
        tests = [_test(key, item.strip(), column.type) for item in items]
        wanted = [value for value in present if any(test(value) for test in tests)]
        if not wanted:
            known = ", ".join(map(str, present[:MOST_VALUES_LISTED])) or "no value"
            more = ", ..." if len(present) > MOST_VALUES_LISTED else ""
            raise InputError(f"--where {condition}: no row matches. {key} has: {known}{more}")
        table = table.filter(pc.is_in(column, pa.array(wanted, column.type)))
    return table


def _test(key: str, item: str, type_: pa.DataType) -> Callable[[Any], bool]:
    name = f"--where {key}"
    if pa.types.is_integer(type_) or pa.types.is_floating(type_):
        first, dots, last = item.partition("..")
        low, high = _number(name, first), _number(name, last if dots else first)
        return lambda value: bool(low <= value <= high)
    if pa.types.is_boolean(type_):
        wanted: object = values.boolean(name, item)
    else:
        wanted = axis(name, item, PARAMETERS[key])[0] if key in PARAMETERS else item
    return lambda value: bool(value == wanted)


def _number(name: str, text: str) -> float:
    return float(values.as_number(text) or values.number(name, text))
