"""Writes a run's records, which are dataclasses, as JSON, and reads those of any release so far.

A record that was written before a field existed gets that field's default. So a new field needs a
default, and one that means what was done before there was a choice.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
Reader = Callable[[Any], Any]


class UnknownFieldError(ValueError):
    """The record holds a setting that this release would otherwise pass over."""


def dumps(record: Any, **header: object) -> str:
    return json.dumps(header | _values(record), default=_values)


def from_json(kind: type[T], data: Mapping[str, Any]) -> T:
    names, readers = _fields_of(cast(type, kind))
    if not names.issuperset(data):
        unknown = min(data.keys() - names)
        raise UnknownFieldError(f"this release's {kind.__name__} has no field {unknown!r}")
    if readers:  # A plan may have a million points, and they need none.
        data = {**data, **{name: read(data[name]) for name, read in readers if name in data}}
    return kind(**data)


def _values(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


@cache
def _fields_of(kind: type) -> tuple[set[str], list[tuple[str, Reader]]]:
    """Their names, and a reader for each one that JSON does not hold as it is."""
    readers = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
    return set(readers), [(name, read) for name, read in readers.items() if read is not _as_it_is]


def _reader(hint: Any) -> Reader:
    if isinstance(hint, type) and is_dataclass(hint):
        return lambda data: from_json(hint, data)
    origin = get_origin(hint)
    if origin is Literal or hint in (Any, NoneType, bool, int, float, str):
        return _as_it_is
    parts = [read for part in get_args(hint) if (read := _reader(part)) is not _as_it_is]
    if not parts and origin in (Sequence, Mapping, UnionType, Union):
        return _as_it_is
    if not parts and origin is tuple:
        return tuple
    if origin is Sequence:
        return lambda items: list(map(parts[0], items))
    if origin is Mapping:
        return lambda items: {key: parts[0](item) for key, item in items.items()}
    if origin in (UnionType, Union) and get_args(hint)[1:] == (NoneType,):
        return lambda value: None if value is None else parts[0](value)
    raise NotImplementedError(f"a record's field cannot be a {hint}: it would not read back")


def _as_it_is(value: Any) -> Any:
    return value
