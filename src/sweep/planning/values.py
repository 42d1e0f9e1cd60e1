"""Reads single values of the configuration. Each error starts with the value's key."""

import math
import re
import reprlib
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from sweep.core.errors import InputError, suggest
from sweep.planning.yaml_file import BOOLEANS

LARGEST_SIZE = 2**62  # a column is a 64-bit integer

_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_SIZE = re.compile(r"(?P<number>[-+]?\d+(_\d+)*(\.\d*)?(e\+?\d{1,2})?) *(?P<unit>[kmg]?)")
_POWER = re.compile(r"(?P<base>\d{1,19}) *(\*\*|\^) *(?P<exponent>\d{1,3})")
_TIMES = re.compile("[xX\N{MULTIPLICATION SIGN}]")
_ARITHMETIC = re.compile(r"[\w)\]] *[-+*/]+ *[\w(]")

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 100
brief = _BRIEF.repr  # for a message, which must not repeat a list of thousands


def as_number(value: Any) -> Decimal | None:
    """What 4096, "4096", 4K, 2**12, 2^12, 4_096 or 4.096e3 stands for; None for anything else."""
    text = str(value).strip().lower()
    if match := _POWER.fullmatch(text):
        return Decimal(int(match["base"]) ** int(match["exponent"]))
    if match := _SIZE.fullmatch(text):
        return Decimal(match["number"]) * _UNITS[match["unit"]]
    return None


def size(key: str, value: Any, least: int = 1) -> int:
    number = value if type(value) is int else as_number(text(key, value))
    if number is None or number != int(number):
        hint = ". A list needs brackets" if "," in str(value) else ""
        if number is None and _ARITHMETIC.search(str(value)):
            hint = ". A formula names a parameter of the point, as in 64K / ${point:seq_len}"
        raise InputError(
            f"{key}: {brief(value)} is not a whole number, such as 4096, 4K or 2**12{hint}"
        )
    if number < least:
        fault = "negative" if number < 0 else "too small" if number else "zero"
        raise InputError(f"{key}: {value} is {fault}; the least is {least}")
    if number > LARGEST_SIZE:
        raise InputError(f"{key}: {brief(value)} is past the limit of 2**62")
    return int(number)


def extents(key: str, value: Any) -> list[int] | None:
    """What 16x90x160 or 2Kx4K stands for; None for anything with no `x` after a number."""
    parts = _TIMES.split(text(key, value))
    if len(parts) < 2 or as_number(parts[0]) is None:
        return None
    try:
        return [size(key, part.strip()) for part in parts]
    except InputError as error:
        raise InputError(f"{error}, in the extents {value}") from error


def number(key: str, value: Any) -> float:
    try:
        parsed = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not math.isfinite(parsed):
        raise InputError(f"{key}: {brief(value)} is not a number")
    return parsed


def seconds(key: str, value: Any) -> float:
    if (parsed := number(key, value)) <= 0:
        raise InputError(f"{key}: {value} is not a time above zero, in seconds")
    return parsed


def boolean(key: str, value: Any) -> bool:
    if str(value).lower() not in BOOLEANS:
        raise InputError(f"{key}: {brief(value)} is not true or false")
    return BOOLEANS[str(value).lower()]


def text(key: str, value: Any) -> str:
    if isinstance(value, list):
        raise InputError(
            f"{key}: {brief(value)} is several values; only a parameter can be an axis"
        )
    if value is None or isinstance(value, Mapping):
        found = "nothing" if value is None else brief(value)
        raise InputError(f"{key}: expected one value, not {found}")
    return str(value)


def choice(key: str, value: Any, choices: Collection[str]) -> str:
    if (name := text(key, value).lower()) not in choices:
        raise InputError(f"{key}: {brief(value)} is not one of {', '.join(choices)}")
    return name


def texts(key: str, value: Any) -> list[str]:
    """A list; one value stands for a list of one."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    return [text(key, item) for item in items]


def mapping(key: str, value: Any, known: Collection[str] | None = None) -> dict[str, Any]:
    """Nothing stands for an empty mapping. `known` are the keys that it may have."""
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{key}: expected `name: value` pairs, not {brief(value)}")
    section = {str(name): item for name, item in (value or {}).items()}
    for name in section:
        if known is not None and name not in known:
            raise InputError(f"{key}.{name}: unknown key. {suggest(name, known)}")
    return section
