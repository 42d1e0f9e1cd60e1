"""The cells that name a curve, a panel or a time in the report's tables."""

from collections.abc import Sequence

from sweep.results.report.panels import Curve, Panel
from sweep.results.report.quantity import Quantity
from sweep.results.report.style import Style
from sweep.results.report.table import Cell

NO_INTERVALS = "no intervals"
NONE = Cell("\N{EN DASH}")
TWO_TIMES = (
    "What rests on a launch-bound point is given twice: for the kernels (device_ms), which is "
    "about the layers, and for eager calls on this host (ms), which is also about Python."
)


def series_cell(curve: Curve, style: Style) -> Cell:
    return Cell(curve.series, curve.qualifier, style.colours[curve.series])


def panel_cell(panel: Panel) -> Cell:
    return Cell(panel.title, panel.case)


def time_cell(time: Quantity, among: Sequence[Quantity]) -> Cell:
    """Empty where a conclusion is given only once."""
    return Cell(time.of if len(among) > 1 else "")
