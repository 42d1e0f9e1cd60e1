"""A figure's layout: a title and legends above the plots, a caption below.

It is laid out by hand, in inches, because Matplotlib's layout engines draw a figure several times.
"""

import io
import math
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sweep.results.report.caption import caption, fallbacks
from sweep.results.report.medium import SCREEN, Medium
from sweep.results.report.panels import Panel

INK, GREY, FAINT, ALERT = "#1c2330", "#5b6472", "#e4e7ec", "#b42318"
INDENT = 0.74
DPI = 200

Legend = Mapping[str, Line2D]

_SETTINGS: dict[Any, Any] = {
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
}
_ON_PAPER: dict[Any, Any] = {
    "axes.labelpad": 2,
    "axes.labelcolor": INK,
    **{f"{axis}tick.major.pad": 1.5 for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
}


@contextmanager
def house_style(medium: Medium) -> Iterator[None]:
    """The user's own matplotlibrc, which may ask for LaTeX, has no say."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        matplotlib.rcParams.update(_ON_PAPER if medium.is_paper else {})
        matplotlib.rc("font", size=medium.points)
        matplotlib.rc("xtick", labelsize=medium.points - 0.5)
        matplotlib.rc("ytick", labelsize=medium.points - 0.5)
        yield


def paler(colour: str) -> tuple[float, float, float]:
    """For what is launch-bound. Not transparent, so that a line does not show through a marker."""
    red, green, blue = (1 - 0.38 * (1 - part) for part in to_rgb(colour))
    return red, green, blue


def text_width(text: str, points: float = SCREEN.points) -> float:
    """Roughly, in inches."""
    return _letters(text) * points * 0.56 / 72


def _letters(text: str) -> int:
    """A Chinese or Japanese character is as wide as two."""
    return len(text) + sum(unicodedata.east_asian_width(one) in ("W", "F") for one in text)


def _characters_in(room: int, text: str) -> int:
    """How many of this text's fit where `room` letters do."""
    return room * len(text) // _letters(text) if text else room


def fit(text: str, width: float, points: float = SCREEN.points) -> str:
    """On one line, and cut in the middle if it is too long: labels often differ at the end."""
    text = " ".join(text.split())
    room = max(_characters_in(int(width / text_width("x", points)), text), 4)
    return text if len(text) <= room else f"{text[: room // 2]}…{text[-(room // 2 - 1) :]}"


def wrap(text: str, room: int, most: int) -> list[str]:
    """In at most `most` lines of `room` letters. The last line is not left a word or two."""
    room = max(_characters_in(room, text), 1)
    lines = textwrap.wrap(text, room, max_lines=most, placeholder="…", break_on_hyphens=False)
    while len(lines) > 1 and len(lines[-1]) < room / 4:
        head, _, word = lines[-2].rpartition(" ")
        last = f"{word} {lines[-1]}"
        if len(last) > len(head) or not text.endswith(last):
            break
        lines[-2:] = head, last
    return lines


class FigureLayout:
    def __init__(
        self,
        title: str,
        legends: Mapping[str, Legend],
        panels: Sequence[Panel],
        medium: Medium,
        *,
        width: float,
        heights: tuple[float, float],
        footnote: str = "",
    ) -> None:
        """`heights` are the body's least, and the one it has unless the medium sets another."""
        self.figure = Figure()
        self._medium, self._width, self._caption = medium, width, caption(panels)
        margin, paper = medium.margin, medium.is_paper
        self._indent = margin if paper else INDENT
        texts = [(footnote if paper else self._caption, GREY), (fallbacks(panels), ALERT)]
        room = int((width - 2 * margin) / text_width("x", medium.small))
        notes = [(line, colour) for text, colour in texts for line in wrap(text, room, 6)]
        size = 8.5 if paper else 11
        letters = int((width - margin) / text_width("x", 1.1 * size))
        titles = wrap(medium.title, letters, 2)
        bold = len(titles) or 1
        titles += [] if paper else [title]
        title_line = 0.16 if paper else 0.24
        legends = {heading: legend for heading, legend in legends.items() if legend}
        line, note_line = (0.135, 0.115) if paper else (0.17, 0.14)
        rows = [
            line * math.ceil(len(v) / self._columns(v)) + 0.04 * (not paper)
            for v in legends.values()
        ]
        heading = len(titles) * title_line + 0.02
        self._top = margin + heading + sum(rows)
        rest = self._top + note_line * len(notes) + margin
        least, natural = heights
        self.body_height = max(medium.height - rest, least) if medium.height else natural
        self._height = rest + self.body_height
        self.figure.set_size_inches(width, self._height)
        for index, text in enumerate(titles):
            look: dict[str, Any] = (
                {"size": size, "weight": "bold"} if index < bold else {"size": 9.5}
            )
            self.figure.text(*self._at(margin, margin + title_line * index), text, va="top", **look)
        for index, (name, legend) in enumerate(legends.items()):
            self._legend(name, legend, margin + heading + sum(rows[:index]))
        for index, (text, colour) in enumerate(notes):
            place = self._at(margin, self._top + self.body_height + note_line * (index + 0.8))
            self.figure.text(*place, text, size=medium.small, color=colour)

    def label_y(self, text: str, aside: str | None, middle: float) -> None:
        """`middle` counts from the start of the body."""
        look: dict[str, Any] = {"rotation": 90, "ha": "left", "va": "center"}
        room = 2 * min(self._top + middle, self._height - self._top - middle)
        left, top = self._medium.margin, self._top + middle
        self.figure.text(*self._at(left, top), fit(text, room, self._medium.small), **look)
        if aside:
            self.figure.text(
                *self._at(left + 0.12, top), aside, size=self._medium.small, color=GREY, **look
            )

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """`top` counts from the start of the body."""
        corner = self._at(left, self._top + top + height)
        return self.figure.add_axes((*corner, width / self._width, height / self._height))

    def render(self, format_: str) -> bytes:
        buffer = io.BytesIO()
        # Without a date, the same rows give the same file.
        metadata = {"CreationDate": None, "Subject": self._caption} if format_ == "pdf" else None
        self.figure.savefig(buffer, format=format_, dpi=DPI, metadata=metadata)
        return buffer.getvalue()

    def _at(self, left: float, top: float) -> tuple[float, float]:
        return left / self._width, 1 - top / self._height

    def _is_compact(self, legend: Legend) -> bool:
        """A short line would not show which dashes it has."""
        return self._medium.is_paper and not _has_dashes(legend)

    def _handle_width(self, legend: Legend) -> float:
        """In inches, with the space around it."""
        return 0.3 if self._is_compact(legend) else 0.68 if _has_dashes(legend) else 0.42

    def _columns(self, legend: Legend) -> int:
        """The most that fit."""
        handle = self._handle_width(legend)
        widths = [text_width(label, self._medium.points) + handle for label in legend]
        for columns in range(len(widths), 1, -1):
            if sum(max(widths[i::columns]) for i in range(columns)) <= self._width - self._indent:
                return columns
        return 1

    def _legend(self, heading: str, legend: Legend, top: float) -> None:
        medium = self._medium
        if not medium.is_paper:
            self.figure.text(*self._at(medium.margin, top), heading, color=GREY, va="top")
        # Matplotlib fills one column after the other, but a legend is read along its rows.
        columns = self._columns(legend)
        labels = [label for index in range(columns) for label in list(legend)[index::columns]]
        has_lines = any(handle.get_linestyle() != "None" for handle in legend.values())
        length = 1.6 if self._is_compact(legend) else 4.4 if _has_dashes(legend) else 2.2
        room = self._width - self._indent - max(self._handle_width(legend), 0.4)
        self.figure.legend(
            [legend[label] for label in labels],
            # Some releases leave out a label that starts with an underscore.
            [f" {fit(label, room, medium.points)}" for label in labels],
            loc="upper left",
            bbox_to_anchor=self._at(self._indent, top),
            ncols=columns,
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            handlelength=length if has_lines else 1.2,
            numpoints=2 if _has_dashes(legend) else 1,  # A marker in the middle could hide a gap.
            handletextpad=0.2,
            columnspacing=1 if medium.is_paper else 1.3,
            labelspacing=0.25 if medium.is_paper else 0.4,
        )


def _has_dashes(legend: Legend) -> bool:
    """Those that tell curves apart. The dots of a prediction show in any length of line."""
    return any(line.is_dashed() and line.get_dash_capstyle() != "round" for line in legend.values())
