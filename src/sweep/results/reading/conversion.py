"""Turns JSON objects into typed columns, one value at a time. Slow, but it can name each fault."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from sweep.core.module_axes import MODULE, MODULE_AXES, decode_axes, encode_axes, unlisted_axes
from sweep.core.row import Kind, Row
from sweep.core.status import Status
from sweep.results.schema import KIND_TYPES, SCALAR_TYPES, TYPES, inferred_array

STATUSES = frozenset(Status)

# A row without these cannot be placed. nvSubquadratic's rows are known by having no `point_id`.
OWN_KEYS = ("point_id", "run_id", "workload", "series", "status")
IMPORTED_KEYS = ("mixer", "resolution", "status")

_NO_VALUE = ("", "null", "none", "nan", "n/a", "na")


def typed_row(record: Mapping[str, Any]) -> Row:
    """Raises ValueError, naming the key, for a record that is no row."""
    row = {}
    for key, value in with_axes_apart(record).items():
        if value is not None:
            try:
                row[key] = _CONVERTERS.get(key, _extra)(value)
            except (ValueError, TypeError, AttributeError, OverflowError):
                wanted = TYPES.get(key, "text")
                raise ValueError(f"{key!a}: {value!a:.60} is not {wanted}") from None
    for key in OWN_KEYS if "point_id" in row or "schema" in row else IMPORTED_KEYS:
        if row.get(key) is None:
            raise ValueError(f"it has no {key!r}")
    row["status"] = row["status"].strip().lower()
    if row["status"] not in STATUSES:
        raise ValueError(f"{row['status']!r:.60} is not a status")
    return row


def with_axes_apart(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Has a module's own axes only in `module_axes`, where no column's type applies to them."""
    if record.get("workload") != MODULE:
        return record
    if (axes := decode_axes(record.get(MODULE_AXES))) is None:
        axes = unlisted_axes(record)
    rest = {key: value for key, value in record.items() if key not in axes}
    return rest | {MODULE_AXES: encode_axes(axes)}


def to_table(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Has only the columns that some row has."""
    names = {name for row in rows for name in row}
    return pa.table({name: _array(name, [row.get(name) for row in rows]) for name in names})


def typed_column(name: str, values: Sequence[Any]) -> pa.Array:
    """One of the fixed columns. Raises ValueError or TypeError for a value of another kind."""
    return _array(name, [None if value is None else _CONVERTERS[name](value) for value in values])


def _array(name: str, values: list[Any]) -> pa.Array:
    return pa.array(values, TYPES[name]) if name in TYPES else inferred_array(values)


def _float(value: Any) -> float | None:
    if isinstance(value, bool):
        raise TypeError
    if isinstance(value, str) and value.strip().lower() in _NO_VALUE:
        return None
    number = float(value)
    return number if math.isfinite(number) else None


def _int(value: Any) -> int | None:
    number = value if type(value) is int else _float(value)
    if number is not None and (number != int(number) or abs(number) >= 2**63):
        raise ValueError
    return None if number is None else int(number)


def _bool(value: Any) -> bool:
    spelling = str(value).lower()
    if spelling not in ("true", "false", "1", "0"):
        raise ValueError
    return spelling in ("true", "1")


def _text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        raise TypeError
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    # A file name that is not UTF-8 reaches an error's text as lone surrogates.
    return str(value).encode(errors="replace").decode()


def _time(value: Any) -> datetime:
    time = datetime.fromisoformat(value)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _list_of(convert: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    def converted(value: Any) -> list[Any]:
        if not isinstance(value, list):
            raise TypeError
        return [convert(item) for item in value]

    return converted


def _texts_by_name(value: Any) -> dict[str, str | None]:
    return {key: _text(item) for key, item in sorted(dict(value).items()) if item is not None}


def _extra(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value)
    return _BY_TYPE[SCALAR_TYPES[type(value)]](value)


_BY_TYPE: dict[pa.DataType, Callable[[Any], Any]] = {
    pa.bool_(): _bool,
    pa.int64(): _int,
    pa.float64(): _float,
    pa.string(): _text,
    KIND_TYPES[Kind.TIME]: _time,
    KIND_TYPES[Kind.INTS]: _list_of(_int),
    KIND_TYPES[Kind.TEXTS]: _list_of(_text),
    KIND_TYPES[Kind.TEXT_MAP]: _texts_by_name,
    KIND_TYPES[Kind.REJECTIONS]: _list_of(_texts_by_name),
    KIND_TYPES[Kind.WARNINGS]: _list_of(_texts_by_name),
}
_CONVERTERS = {name: _BY_TYPE[type_] for name, type_ in TYPES.items()}
