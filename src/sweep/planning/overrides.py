"""Rewrites command-line overrides into the form that one Hydra composition takes."""

import re
from itertools import islice

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, ValueType
from hydra.errors import HydraException

from sweep.core.errors import InputError
from sweep.planning.yaml_file import MAX_NODES, TEXT_SECTIONS, note_digit_groups, scalar

_FORM = re.compile(r"(?P<prefix>~|\+{0,2})(?P<key>[^=~+][^=]*)(=(?P<value>.*))?", re.DOTALL)
_BARE_LIST = re.compile(r"\[[^'\"]*\]")


def split(override: str) -> tuple[str, str, str]:
    """Its prefix, key and value."""
    match = _FORM.fullmatch(override)
    if match is None or (match["value"] is None and match["prefix"] != "~"):
        raise InputError(f"{override}: an override is KEY=VALUE, +KEY=VALUE or ~KEY")
    return match["prefix"], match["key"], match["value"] or ""


def rewrite(override: str) -> str:
    """Makes a Hydra sweep a list, so that it is an axis of one run, and lets any key be set.

    Hydra's own check for unknown keys is left out, because ours knows every workload's
    parameters and can name the nearest.
    """
    prefix, key, value = split(override)
    parsed = _parse(override)
    if prefix == "~" and parsed is not None:
        return override
    if _parse(f"{key}=0") is None:
        raise InputError(
            f"{override}: Hydra cannot take {key!r} as a key: "
            "each part must start with a letter, and hold only letters, digits, _ and -"
        )
    is_text = key.partition(".")[0] in TEXT_SECTIONS
    if not is_text and "(" not in value:  # The commas of range(8,100) part its arguments.
        note_digit_groups(f"command line: {key}", value)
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
    values = list(islice(override.sweep_string_iterator(), MAX_NODES + 1))
    if len(values) > MAX_NODES:
        raise InputError(f"{override.input_line}: more than the limit of {MAX_NODES:,} values")
    return values
