"""Reads the `report` section, and the flags of `sweep report` that stand for its keys."""

import logging
import re
from collections.abc import Collection, Sequence
from typing import Any

from sweep.core.errors import InputError, suggest
from sweep.core.plan import Report
from sweep.core.point import Point
from sweep.core.row import COLUMNS, Kind
from sweep.planning import values
from sweep.planning.series import Series
from sweep.workloads.catalog import PARAMETER_COLUMNS

NARROWEST, LOWEST, LARGEST = 2, 1, 40  # inches

_KEYS = ("title", "x", "metric", "size", "colors")
_NUMERIC = [
    *(name for name, kind in COLUMNS.items() if kind in (Kind.INT, Kind.FLOAT)),
    *(name for name, type_ in PARAMETER_COLUMNS.items() if type_ is int),
]

log = logging.getLogger(__name__)


def read_report(section: Any, series: Sequence[Series], points: Sequence[Point]) -> Report:
    given = values.mapping("report", section, _KEYS)
    title, x, metric, size, colors = map(given.get, _KEYS)
    named = points if x is not None or metric is not None else ()  # A plan may have a million.
    numbers = {n for p in named for n, v in p.params.items() if type(v) in (int, float)}
    return Report(
        "" if title is None else values.text("report.title", title),
        None if x is None else read_x("report.x", x, numbers),
        None if metric is None else read_metric("report.metric", metric, numbers),
        None if size is None else read_size("report.size", size),
        _colors("report.colors", colors, series),
    )


def read_x(key: str, given: Any, numeric_parameters: Collection[str]) -> str:
    return _name(key, given, numeric_parameters, "no point has a numeric parameter")


def read_metric(key: str, given: Any, further_columns: Collection[str] = ()) -> str:
    name = _name(key, given, dict.fromkeys([*_NUMERIC, *further_columns]), "no numeric column")
    if name.startswith("predicted_") and name in COLUMNS:
        raise InputError(
            f"{key}: {name} is not measured. Choose {name.removeprefix('predicted_')}, whose "
            "figure has the predictions as dotted lines."
        )
    return name


def _name(key: str, given: Any, known: Collection[str], refusal: str) -> str:
    name = values.text(key, given).strip()
    if name not in known and name.lower() not in known:
        raise InputError(f"{key}: {refusal} {name!r}. {suggest(name, known)}")
    return name if name in known else name.lower()


def read_size(key: str, given: Any) -> tuple[float, float]:
    parts = given if isinstance(given, list) else re.split("[xX]", values.text(key, given))
    if len(parts) != 2:
        raise InputError(
            f"{key}: {values.brief(given)} is not a width and a height in inches, as in 5.5x2.2"
        )
    width, height = (values.number(key, part) for part in parts)
    if width < NARROWEST or height < LOWEST or max(width, height) > LARGEST:
        raise InputError(
            f"{key}: {width:g} by {height:g} is not between {NARROWEST} by {LOWEST} and "
            f"{LARGEST} by {LARGEST} inches"
        )
    return width, height


def _colors(key: str, given: Any, series: Sequence[Series]) -> dict[str, str]:
    """A series goes by its name, or by its key under `workloads` if it has that to itself."""
    names = [one.name for one in series]
    colors = {}
    for label, value in values.mapping(key, given).items():
        color = read_color(f"{key}.{label}", value)
        under = [one.name for one in series if one.key == f"workloads.{label}"]
        if label in names or len(under) == 1:
            colors[label if label in names else under[0]] = color
        else:  # It may have been removed with an override, and no measurement is at stake.
            log.warning("%s.%s: no such series. %s", key, label, suggest(label, under or names))
    return colors


def read_color(key: str, given: Any) -> str:
    """As #rrggbb, which is safe to put into a page."""
    from matplotlib.colors import is_color_like, to_hex  # slow to import, and seldom needed

    name = str(given).strip().lower()
    if name == "none" or not re.fullmatch(r"#\w+|[a-z: ]+", name) or not is_color_like(name):
        found = "nothing" if given is None else values.brief(given)
        raise InputError(
            f'{key}: expected a colour such as red or "#d62728", not {found}. '
            "Without the quotes, a # starts a comment."
        )
    return to_hex(name)
