"""What a figure must state to be read on its own: the device, settings, fallbacks and gaps."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from sweep.core.module_axes import MODULE
from sweep.core.point import extents, format_extents
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.results.curves import curve_settings, position, x_of
from sweep.results.order import numbers_first
from sweep.results.report.panels import Curve, Panel
from sweep.results.report.x_axis import format_position
from sweep.results.rows import (
    cpu_threads,
    format_settings,
    group_by,
    has_warning,
    is_default,
    length,
    mixing_faults,
    module_axes,
    parameter,
    varying,
)

MOST_STRETCHES = 3
MOST_SHAPES = 8

_ALWAYS_STATED = ("hidden_dim", "batch_size", "dtype")
_IN_WORDS = ("data_dim", "seq_len", "causal", "num_heads", "mamba_headdim")


def caption(panels: Sequence[Panel]) -> str:
    curves = [curve for panel in panels for curve in panel.curves]
    rows = [curve.rows[0] for curve in curves]
    devices = sorted({row["device"] for row in rows if "device" in row})
    timed = [row for panel in panels for row in panel.rows if "cache_mode" in row]
    common = {
        name: value
        for name, value in _constant(rows).items()
        if all(name in curve_settings(row) for row in rows) and name not in ("backward", "decode")
    }
    cold = all(row["cache_mode"] == "cold" for row in timed) and bool(timed)
    calls = {passes([row]) for row in rows}
    call = list(filter(None, calls)) if len(calls) == 1 else []
    setting = [*devices, *_threads(timed), *["cold cache"] * cold, *call]
    sentences = [", ".join(setting), format_settings(common)]
    along = [row for panel in panels for row in panel.rows if length(row)]
    sentences += [_worked_out(along), _shapes(along)]
    stated = {
        *common,
        *("backward", "decode") * bool(call),
        *(name for panel in panels for name in panel.named),
    }
    by_series = group_by(sorted(curves, key=lambda curve: curve.order), lambda curve: curve.series)
    by_text = group_by(by_series, lambda series: _of_series(by_series[series], stated))
    sentences += [f"{', '.join(names)}: {text}" for text, names in by_text.items() if text]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def fallbacks(panels: Sequence[Panel]) -> str:
    """Empty unless a chain ended at plain PyTorch for want of a package."""
    labels = {
        f"{curve.label} on {row.get('backend')}": None
        for panel in panels
        for curve in panel.curves
        for row in curve.rows
        if has_warning(row, "fallback")
    }
    warning = "Warning: fallback to plain PyTorch, as a faster backend did not load"
    return f"{warning}: {', '.join(labels)}." if labels else ""


def gaps(curve: Curve) -> str:
    """Where and why it has no measurement, such as `oom at 2M, skipped from 4M`. Else empty."""
    stretches = [
        (status, list(rows)) for status, rows in groupby(curve.rows, lambda row: row["status"])
    ]
    if len(stretches) == 1:
        return "" if stretches[0][0] == Status.OK else str(stretches[0][0])
    phrases = [
        _phrase(status, rows, rows[-1] is curve.rows[-1])
        for status, rows in stretches
        if status != Status.OK
    ]
    if len(phrases) > MOST_STRETCHES:
        phrases[MOST_STRETCHES - 1 : -1] = ["…"]
    return ", ".join(phrases)


def _phrase(status: str, rows: Sequence[Row], to_the_end: bool) -> str:
    first, last = (format_position(x_of(row), position(row)) for row in (rows[0], rows[-1]))
    if len(rows) == 1:
        return f"{status} at {first}"
    return f"{status} from {first}" if to_the_end else f"{status} at {first} to {last}"


def _threads(rows: Sequence[Row]) -> list[str]:
    counts = sorted(set(filter(None, map(cpu_threads, rows))), key=numbers_first)
    words = f"{' or '.join(map(str, counts))} thread{'s' * (counts != [1])}"
    return [words] if any("cpu_threads" in row for row in rows) else []


def _shapes(rows: Sequence[Row]) -> str:
    """A length tells the extents only where they are equal."""
    if not any(isinstance(row.get("resolution"), str) for row in rows):
        return ""
    ordered = sorted((row for row in rows if "resolution" in row), key=length)
    shapes = list(dict.fromkeys(format_extents(extents(row)) for row in ordered))
    if len(shapes) > MOST_SHAPES:
        shapes[MOST_SHAPES - 1 : -1] = ["…"]
    return f"Extents: {', '.join(shapes)}"


def _worked_out(rows: Sequence[Row]) -> str:
    pairs = ((name, parameter(row, name)) for row in rows for name in row.get("derived", ()))
    found = group_by(pairs, lambda pair: pair[0])
    spans = []
    for name, items in found.items():
        values = sorted({value for _, value in items if value is not None}, key=numbers_first)
        spans.append(f"{name}={' to '.join(map(str, dict.fromkeys(values[:1] + values[-1:])))}")
    return f"Worked out for each point: {', '.join(spans)}" if spans else ""


def _constant(rows: Sequence[Row]) -> dict[str, Any]:
    """The settings that these rows agree in, and that a reader would not assume."""
    left_out = varying([curve_settings(row) for row in rows])
    return {
        name: value
        for row in rows
        for name, value in curve_settings(row).items()
        if name not in left_out
        and (name not in _IN_WORDS or name in module_axes(row))
        and (name in _ALWAYS_STATED or not is_default(row, name))
    }


def _of_series(curves: Sequence[Curve], stated: set[str]) -> str:
    rows = [curve.rows[0] for curve in curves]
    own = {name: value for name, value in _constant(rows).items() if name not in stated}
    sizes = {_head_size(row) for curve in curves for row in curve.rows}
    known = [str(size) for size in sorted(filter(None, sizes))]
    heads = "head size " + " or ".join(known + ["unknown"] * (None in sizes)) if known else ""
    every = [row for curve in curves for row in curve.rows]
    parts = (causality(every), heads, format_settings(own), *mixing_faults(every))
    return ", ".join(filter(None, parts))


def _head_size(row: Row) -> int | None:
    if row["workload"] == MODULE:  # Its axes of these names may mean anything.
        return None
    if row.get("num_heads") and "hidden_dim" in row:
        return int(row["hidden_dim"] // row["num_heads"])
    return row.get("mamba_headdim")


def is_checked(row: Row) -> bool:
    return bool(row.get("checked", "none") != "none")


def passes(rows: Sequence[Row]) -> str:
    """What the timed call is."""
    kinds = {
        "decoding"
        if row.get("decode")
        else "forward and backward"
        if row["backward"]
        else "forward"
        for row in rows
        if "backward" in row
    }
    return "; ".join(sorted(kinds))


def causality(rows: Sequence[Row]) -> str:
    values = {row["causal"] for row in rows if "causal" in row}
    if len(values) < 2:
        return "" if not values else "causal" if values.pop() else "not causal"
    if all(row.get("causal") == (row.get("data_dim") == 1) for row in rows):
        return "causal in 1D only"
    return "causal and not"
