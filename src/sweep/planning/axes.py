"""Reads a parameter's value, list or range as the values of an axis."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sweep.core.errors import InputError
from sweep.core.module_axes import READ_AS_PARAMETERS
from sweep.core.point import Scalar, format_extents
from sweep.planning import values
from sweep.workloads.catalog import PARAMETERS
from sweep.workloads.spec import Parameter


def axis(key: str, given: Any, parameter: Parameter | None) -> list[Scalar]:
    """Without a `parameter` it may hold any plain values."""
    found = [
        _own_value(key, item) if parameter is None else _typed_value(key, item, parameter)
        for item in _items(key, given, parameter is None or parameter.type is int)
    ]
    if not found:
        raise InputError(f"{key}: the list is empty, so there is nothing to measure")
    return list({(type(value), value): value for value in found}.values())


def module_axis(key: str, given: Any, name: str) -> list[Scalar]:
    """An axis of the user's own. No parameter of the same name limits its values."""
    if name in READ_AS_PARAMETERS:
        with suppress(InputError):
            return axis(key, given, PARAMETERS[name])
    return axis(key, given, None)


def _items(key: str, given: Any, takes_ranges: bool) -> Iterator[Any]:
    for item in given if isinstance(given, list) else [given]:
        if isinstance(item, list):
            raise InputError(
                f"{key}: {values.brief(item)} is a list within a list, and an axis holds single "
                "values. Write one flat list. Extents are written as in 16x90x160."
            )
        yield from _doubling(key, item) if takes_ranges and _is_range(item) else [item]


def _is_range(item: Any) -> bool:
    """Text such as `../weights` is not one."""
    if not isinstance(item, str) or ".." not in item:
        return False
    return any(values.as_number(end) is not None for end in item.split("..", 1))


def _doubling(key: str, text: str) -> list[int]:
    ends = text.split("..", 1)
    if not all(end.strip() for end in ends):
        raise InputError(f"{key}: the range {text} lacks an end; write it as 16..1M")
    first, last = (values.size(key, end.strip()) for end in ends)
    if first > last:
        raise InputError(f"{key}: the range {text} is reversed; put the smaller end first")
    return [first << shift for shift in range((last // first).bit_length())]


def _typed_value(key: str, item: Any, parameter: Parameter) -> Scalar:
    value: Scalar
    if parameter.takes_extents and isinstance(item, str) and (sizes := values.extents(key, item)):
        value = format_extents(sizes)
    elif parameter.type is int:
        value = values.size(key, item, parameter.least)
    elif parameter.type is float:
        value = values.number(key, item)
    elif parameter.type is bool:
        value = values.boolean(key, item)
    else:
        spelling = values.text(key, item).lower().removeprefix("torch.")
        value = parameter.aliases.get(spelling, spelling)
    if parameter.choices and value not in parameter.choices:
        raise InputError(
            f"{key}: {values.brief(item)} is not one of {', '.join(map(str, parameter.choices))}"
        )
    return value


def _own_value(key: str, item: Any) -> Scalar:
    if isinstance(item, float) and not math.isfinite(item):
        raise InputError(f"{key}: {item} is not a number that a row can hold")
    if isinstance(item, bool | int | float):
        return item
    number = values.as_number(values.text(key, item))
    return int(number) if number is not None and number == number.to_integral_value() else str(item)
