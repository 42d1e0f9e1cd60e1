"""Rewrites command-line overrides into the form that one Hydra composition takes."""

import re
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, RangeSweep, ValueType
from hydra.errors import HydraException

from sweep.core.errors import InputError
from sweep.planning.values import brief
from sweep.planning.yaml_file import MAX_NODES, TEXT_SECTIONS, note_digit_groups, scalar

# Hydra's time to parse a list grows with its square, and OmegaConf makes a node of each value. So
# a list of more plain values than this goes past both, through a resolver of this name.
MOST_FOR_HYDRA = 100
LONG_LIST = "long_list"

_PLAIN_VALUES = re.compile(r"[\w./*^+-]+(?: *, *[\w./*^+-]+)*")
_FORM = re.compile(r"(?P<prefix>~|\+{0,2})(?P<key>[^=~+][^=]*)(=(?P<value>.*))?", re.DOTALL)
_BARE_LIST = re.compile(r"\[[^'\"]*\]")


def split(override: str) -> tuple[str, str, str]:
    """Its prefix, key and value."""
    match = _FORM.fullmatch(override)
    if match is None or (match["value"] is None and match["prefix"] != "~"):
        raise InputError(f"{override}: an override is KEY=VALUE, +KEY=VALUE or ~KEY")
    return match["prefix"], match["key"], match["value"] or ""


def rewrite(override: str, long_lists: list[list[Any]]) -> str:
    """Makes a Hydra sweep a list, so that it is an axis of one run, and lets any key be set.

    Hydra's own check for unknown keys is left out, because ours knows every workload's
    parameters and can name the nearest. A long list is added to `long_lists`, and referred to.
    """
    prefix, key, value = split(override)
    if prefix == "~" and _parse(override) is not None:
        return override
    if _parse(f"{key}=0") is None:
        raise InputError(
            f"{override}: Hydra cannot take {key!r} as a key: "
            "each part must start with a letter, and hold only letters, digits, _ and -"
        )
    is_text = key.partition(".")[0] in TEXT_SECTIONS
    if not is_text and "(" not in value:  # The commas of range(8,100) part its arguments.
        note_digit_groups(f"command line: {key}", value)
    if items := _long_list(key, value, is_text):
        long_lists.append(items)
        return f"++{key}=${{{LONG_LIST}:{len(long_lists) - 1}}}"
    parsed = _parse(override)
    if parsed is None and key.startswith("cluster.") and _BARE_LIST.fullmatch(value):
        # Flags and requirements hold an =, which Hydra takes in a list only in quotes.
        value = f"[{','.join(_quote(item.strip()) for item in value[1:-1].split(','))}]"
    elif parsed is None:
        if value.startswith(("[", "{", "'", '"', "range(", "choice(")):
            raise InputError(f"{override}: cannot read the value. Check its brackets and quotes.")
        value = _quote(value)  # accents, ~, ^ and the like, which Hydra takes only in quotes
    elif parsed.is_sweep_override():
        value = f"[{','.join(_sweep_values(parsed))}]"
    elif (
        is_text
        and isinstance(parsed.value(), bool | int | float)
        and scalar(value, as_text=True) == value
    ):
        value = _quote(value)
    return f"++{key}={value}"


def _long_list(key: str, value: str, as_text: bool) -> list[Any] | None:
    items: list[Any] = []
    inner = (value[1:-1] if _BARE_LIST.fullmatch(value) else value).strip()
    if _PLAIN_VALUES.fullmatch(inner):
        items = [scalar(item.strip(), as_text=as_text) for item in inner.split(",")]
    elif (parsed := _parse(f"{key}={value}")) and isinstance(sweep := parsed.value(), RangeSweep):
        if sweep.step == 0:
            raise InputError(f"{key}={value}: the step of a range cannot be zero")
        items = list(islice(sweep.range(), MAX_NODES + 1))
    if len(items) > MAX_NODES:
        raise InputError(f"{key}: {brief(value)} is more than the limit of {MAX_NODES:,} values")
    return items if len(items) > MOST_FOR_HYDRA else None


def _parse(override: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException:
        return None


def _quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _sweep_values(override: Override) -> list[str]:
    if not override.is_discrete_sweep() or override.value_type is ValueType.GLOB_CHOICE_SWEEP:
        raise InputError(f"{override.input_line}: an axis is a list of values or a range()")
    return list(override.sweep_string_iterator())
