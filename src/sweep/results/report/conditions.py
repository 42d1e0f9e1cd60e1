"""The table of what each series was measured on and with."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sweep.core.point import LENGTH_PARAMS
from sweep.core.row import Row
from sweep.results.order import numbers_first
from sweep.results.report.caption import causality, passes
from sweep.results.report.labels import NONE, series_cell
from sweep.results.report.panels import Panel, one_per_label
from sweep.results.report.quantity import format_count
from sweep.results.report.style import Style
from sweep.results.report.table import Cell, Section, Table, cells
from sweep.results.rows import group_by, is_default, module_axes, module_call, parameters

MOST_VALUES = 2
MOST_ARGUMENTS, LONGEST_ARGUMENT = 8, 32

_OFTEN_SHARED = ("Device", "dtype", "Pass")
_NAMES = (*_OFTEN_SHARED, "Backend", "Causality", "Weights", "Sizes", "Calls")
_ALIGNMENTS = {"Weights": "r", "Sizes": "p", "Calls": "p"}
_CALLEES = ("module._target_", "function")
_ELSEWHERE = (*LENGTH_PARAMS, "data_dim", "dtype", "causal", "backward", "decode")
# Stated also at their defaults, since a layer's cost cannot be judged without them.
_WIDTHS = (
    *("hidden_dim", "batch_size", "num_heads", "mamba_headdim", "expand", "state_size"),
    *("filter_width", "m", "k", "n", "in_channels", "out_channels", "kernel_size"),
)


def conditions(panels: Sequence[Panel], style: Style) -> Section:
    curves = [curve for panel in panels for curve in panel.curves]
    by_label = group_by(curves, lambda curve: curve.label)
    series = one_per_label(curves)
    facts = [_facts([row for c in by_label[one.label] for row in c.rows]) for one in series]
    found = {name: {one[name] for one in facts} for name in _NAMES if any(f[name] for f in facts)}
    shared = [name for name in _OFTEN_SHARED if len(found.get(name, ())) == 1]
    own = [name for name in found if name not in shared]
    lines = [
        [series_cell(curve, style), *(Cell(one[name]) if one[name] else NONE for name in own)]
        for curve, one in zip(series, facts, strict=True)
    ]
    alignment = "l" + "".join(_ALIGNMENTS.get(name, "l") for name in own)
    note = " ".join(f"{name}: {facts[0][name]}." for name in shared)
    return Section("Conditions", note, [Table(cells("Series", *own), alignment, lines)])


def _facts(rows: Sequence[Row]) -> dict[str, str]:
    device, backend, dtype = (
        ", ".join(sorted({row[column] for row in rows if column in row}))
        for column in ("device", "backend", "dtype")
    )
    weights = _values((row["parameters"] for row in rows if "parameters" in row), format_count)
    texts = (device, dtype, passes(rows), backend, causality(rows), weights)
    return dict(zip(_NAMES, (*texts, _sizes(rows), _calls(rows)), strict=True))


def _sizes(rows: Sequence[Row]) -> str:
    stated = {
        name
        for row in rows
        for name in parameters(row)
        if name in (*_WIDTHS, *module_axes(row))
        or not (name in _ELSEWHERE or is_default(row, name))
    }
    pairs = (pair for row in rows for pair in parameters(row).items() if pair[0] in stated)
    by_name = group_by(pairs, lambda pair: pair[0])
    return ", ".join(f"{name}={_values(v for _, v in some)}" for name, some in by_name.items())


def _calls(rows: Sequence[Row]) -> str:
    """A user's class with its first few simple arguments, or her function. It must fit a page."""
    pairs = [pair for row in rows for pair in module_call(row).items()]
    callee = _values(".".join(str(v).split(".")[-2:]) for key, v in pairs if key in _CALLEES)
    by_key = group_by((pair for pair in pairs if _is_argument(pair[0])), lambda pair: pair[0])
    texts = [
        f"{key.rpartition('.')[2]}={_values(value for _, value in some)}"
        for key, some in by_key.items()
    ]
    shown = [text for text in texts if len(text) <= LONGEST_ARGUMENT][:MOST_ARGUMENTS]
    shown += ["…"] * (len(shown) < len(texts))
    return f"{callee} ({', '.join(shown)})" if shown else callee


def _is_argument(key: str) -> bool:
    return key.startswith("module.") and not key.endswith("._target_")


def _values(values: Iterable[Any], format_: Callable[[Any], str] = str) -> str:
    """A few are listed, and many numbers are given by their ends."""
    ordered = sorted(set(values), key=numbers_first)
    texts = list(dict.fromkeys(str(v).lower() if type(v) is bool else format_(v) for v in ordered))
    if len(texts) > MOST_VALUES and not isinstance(ordered[-1], str):
        return f"{texts[0]} to {texts[-1]}"
    return " or ".join(texts)
