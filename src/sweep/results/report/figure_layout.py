"""A figure's layout: a title and legends above the plots, a caption below.

It is laid out by hand, in inches, because Matplotlib's layout engines draw a figure several times.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from sweep.results.report.caption import caption, fallbacks
from sweep.results.report.panels import Panel

INK, GREY, FAINT, ALERT = "#1c2330", "#5b6472", "#e4e7ec", "#b42318"
FONT_POINTS, SMALL_POINTS = 8.5, 7.5
MARGIN, INDENT, LINE = 0.12, 0.74, 0.17
DPI = 200

Legend = Mapping[str, Artist]

_SETTINGS: dict[Any, Any] = {
    "font.size": FONT_POINTS,
    "text.color": INK,
    "text.parse_math": False,  # A `$` in a label is a dollar sign.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "axes.edgecolor": GREY,
    "axes.labelcolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "hatch.linewidth": 0.6,
    **{f"{axis}tick.color": GREY for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.labelsize": 8 for axis in "xy"},
}


@contextmanager
def house_style() -> Iterator[None]:
    """The user's own matplotlibrc, which may ask for LaTeX, has no say."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def paler(colour: str) -> tuple[float, float, float]:
    """For what is launch-bound. Not transparent, so that a line does not show through a marker."""
    red, green, blue = (1 - 0.38 * (1 - part) for part in to_rgb(colour))
    return red, green, blue


def text_width(text: str, points: float = FONT_POINTS) -> float:
    """Roughly, in inches."""
    return len(text) * points * 0.56 / 72


def fit(text: str, width: float, points: float = FONT_POINTS) -> str:
    """On one line, and cut in the middle if it is too long: labels often differ at the end."""
    text, room = " ".join(text.split()), max(int(width / text_width("x", points)), 4)
    return text if len(text) <= room else f"{text[: room // 2]}…{text[-(room // 2 - 1) :]}"


class FigureLayout:
    def __init__(
        self,
        title: str,
        legends: Mapping[str, Legend],
        panels: Sequence[Panel],
        width: float,
        body_height: float,
    ) -> None:
        self.figure = Figure()
        self._width = width
        room = int((width - 2 * MARGIN) / text_width("x", SMALL_POINTS))
        notes = [
            (line, colour)
            for text, colour in ((caption(panels), GREY), (fallbacks(panels), ALERT))
            for line in textwrap.wrap(text, room, max_lines=6, break_on_hyphens=False)
        ]
        legends = {heading: legend for heading, legend in legends.items() if legend}
        heights = [LINE * math.ceil(len(v) / self._columns(v)) + 0.04 for v in legends.values()]
        self._top = MARGIN + 0.27 + sum(heights)
        self._height = self._top + body_height + 0.14 * len(notes) + MARGIN
        self.figure.set_size_inches(width, self._height)
        self.figure.text(*self._at(MARGIN, MARGIN), title, size=11, weight="bold", va="top")
        for index, (heading, legend) in enumerate(legends.items()):
            self._legend(heading, legend, MARGIN + 0.27 + sum(heights[:index]))
        for index, (line, colour) in enumerate(notes):
            place = self._at(MARGIN, self._top + body_height + 0.14 * index + 0.11)
            self.figure.text(*place, line, size=SMALL_POINTS, color=colour)

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """`top` counts from the start of the body."""
        corner = self._at(left, self._top + top + height)
        return self.figure.add_axes((*corner, width / self._width, height / self._height))

    def render(self, format_: str) -> bytes:
        buffer = io.BytesIO()
        # Without a date, the same rows give the same file.
        metadata = {"CreationDate": None} if format_ == "pdf" else None
        self.figure.savefig(buffer, format=format_, dpi=DPI, metadata=metadata)
        return buffer.getvalue()

    def _at(self, left: float, top: float) -> tuple[float, float]:
        return left / self._width, 1 - top / self._height

    def _columns(self, legend: Legend) -> int:
        """The most that fit. Matplotlib fills them one after the other, the longer ones first."""
        widths = [text_width(label) + 0.42 for label in legend]
        for columns in range(len(widths), 1, -1):
            size, longer = divmod(len(widths), columns)
            starts = [index * size + min(index, longer) for index in range(columns + 1)]
            needed = sum(max(widths[starts[i] : starts[i + 1]]) for i in range(columns))
            if needed <= self._width - INDENT:
                return columns
        return 1

    def _legend(self, heading: str, legend: Legend, top: float) -> None:
        self.figure.text(*self._at(MARGIN, top), heading, color=GREY, va="top")
        self.figure.legend(
            list(legend.values()),
            # Some releases leave out a label that starts with an underscore.
            [f" {fit(label, self._width - 1.3)}" for label in legend],
            loc="upper left",
            bbox_to_anchor=self._at(INDENT, top),
            ncols=self._columns(legend),
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            handlelength=1.2 if heading in ("Backend", "Marks", "Over") else 2.2,
            handletextpad=0.2,
            columnspacing=1.3,
            labelspacing=0.4,
        )
