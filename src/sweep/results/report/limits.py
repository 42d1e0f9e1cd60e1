"""Bounds the part of a large sweep that is drawn and analysed: every run ends with a report."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sweep.core.point import LENGTH_PARAMS
from sweep.results.curves import LENGTH, along
from sweep.results.order import groups
from sweep.results.report.panels import Panel, arrange
from sweep.results.report.quantity import rows_to_draw
from sweep.results.report.x_axis import swept
from sweep.workloads.catalog import PARAMETER_COLUMNS

MOST_ROWS = 4000
MOST_PLOTS = 18
MOST_BARS = 192
MOST_CURVES_IN_A_PANEL = 20


def panels_within_limits(
    table: pa.Table, x: str | None = None, order: Sequence[str] = (), column: str = "ms"
) -> list[Panel]:
    first = _first_rows(table, x or LENGTH)
    rows = rows_to_draw(first, column)
    panels = []
    plots = bars = 0
    for whole in arrange(along(rows, x or swept(rows)), order):
        panel = replace(whole, curves=whole.curves[:MOST_CURVES_IN_A_PANEL])
        plots += panel.has_x_axis
        bars += 0 if panel.has_x_axis else len(panel.curves)
        if plots <= MOST_PLOTS if panel.has_x_axis else bars <= MOST_BARS:
            panels.append(panel)
    return panels


def _first_rows(table: pa.Table, x: str) -> pa.Table:
    """All series at a few sizes, where the table's own order would give one series at all."""
    if len(table) <= MOST_ROWS:
        return table
    sizes = [
        name
        for name, type_ in PARAMETER_COLUMNS.items()
        if type_ is int and name not in LENGTH_PARAMS and not table[name].null_count
    ]
    _, group = groups(table, sorted([*sizes, *LENGTH_PARAMS], key=lambda name: name == x))
    return table.take(np.sort(np.argsort(group, kind="stable")[:MOST_ROWS]))
