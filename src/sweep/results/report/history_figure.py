"""Draws points against the runs' dates: a plot for each group, and in it a strip for each point.

The times of one curve span decades, and on a common axis a change of 10% would not show. So each
strip has a logarithmic scale of its own, and its first and last values stand beside it.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.lines import Line2D

from sweep.core.row import Row
from sweep.core.status import Status
from sweep.results.history import Change, Track
from sweep.results.ratio import format_ratio, interval
from sweep.results.report.figure_layout import (
    ALERT,
    GREY,
    INK,
    FigureLayout,
    Legend,
    fit,
    text_width,
)
from sweep.results.report.medium import Medium
from sweep.results.report.timeline import Group, Timeline
from sweep.results.rows import group_by
from sweep.results.runs import Run, short_commit

SCREEN_WIDTH = 8.5
# In inches, on the screen and on paper.
STRIP, PAPER_STRIP, LEAST_STRIP = 0.34, 0.22, 0.13
TITLE, TIER, DATES = 0.24, 0.13, 0.3
MOST_TIERS = 3
# A strip spans at least this factor, so that noise looks small, and fills this much of its height.
LEAST_SPAN, FILLED = 1.5, 0.68
SHORTEST_DAYS = 1 / 24 / 60

_MEASURED: dict[str, Any] = {"marker": "o", "ms": 3, "mew": 0, "lw": 1}
_FAILED: dict[str, Any] = {"marker": "x", "ms": 4.5, "mew": 1.1, "color": ALERT, "ls": ""}
_REUSED: dict[str, Any] = {"marker": "o", "ms": 3.2, "mew": 0.7, "mfc": "white", "ls": ""}
_CHANGED: dict[str, Any] = {
    "marker": "o",
    "ms": 7.5,
    "mew": 0.9,
    "mfc": "none",
    "color": INK,
    "ls": "",
}
_ONCE: dict[str, Any] = _CHANGED | {"marker": "D", "ms": 6, "color": GREY}
_RUN: dict[str, Any] = {"color": GREY, "lw": 0.6, "ls": (0, (3, 2))}
_BEHIND_TEXT: dict[str, Any] = {"fc": "white", "ec": "none", "pad": 0.3}


@dataclass(frozen=True)
class _Frame:
    """What the plots of a figure share."""

    timeline: Timeline
    medium: Medium
    days: Mapping[str, float]  # by run
    limits: tuple[float, float]
    width: float

    def day(self, row: Row) -> float:
        return self.days[row["run_id"]]

    def inches(self, day: float) -> float:
        return self.width * (day - self.limits[0]) / (self.limits[1] - self.limits[0])


@dataclass(frozen=True)
class _Flag:
    """The name of a run at which something changed."""

    text: str
    start: float  # in inches
    tier: int


def draw_history(
    timeline: Timeline, groups: Sequence[Group], colours: Mapping[str, str], medium: Medium
) -> FigureLayout:
    width = medium.width or SCREEN_WIDTH
    points = [point for group in groups for point in group.points]
    labels = min(max(text_width(label, 1.15 * medium.points) for label, _ in points), 0.35 * width)
    ends = max(text_width(_ends(timeline, track), 1.05 * medium.small) for _, track in points)
    left = medium.margin + labels + 0.1
    frame = _frame(timeline, medium, max(width - left - ends - 0.08 - medium.margin, 0.25 * width))
    flags = [_flags(frame, group) for group in groups]
    above = [TITLE + TIER * max((f.tier + 1 for f in some.values()), default=0) for some in flags]
    fixed = sum(above) + DATES * len(groups)
    strip = PAPER_STRIP if medium.is_paper else STRIP
    layout = FigureLayout(
        f"{timeline.quantity.title}, {timeline.period}",
        {"Marks": _legend([track for _, track in points], medium)},
        [group.panel for group in groups],
        medium,
        width=width,
        heights=(fixed + LEAST_STRIP * len(points), fixed + strip * len(points)),
        footnote=f"{timeline.quantity.title}, {timeline.period}. Each point has its own log scale.",
    )
    strip, top = (layout.body_height - fixed) / len(points), 0.0
    for group, named, room in zip(groups, flags, above, strict=True):
        axes = layout.axes(left, top + room, frame.width, strip * len(group.points))
        _draw_axes(axes, frame, _strip_labels(group, labels, medium))
        title = fit(group.title, width - 2 * medium.margin, 1.15 * medium.points)
        _above(axes, title, medium.margin - left, room - TITLE + 0.05, weight="bold")
        _draw_flags(axes, frame, named)
        for index, (_, track) in enumerate(group.points):
            _draw_track(axes, frame, track, -index, colours[group.series])
        top += room + strip * len(group.points) + DATES
    return layout


def _frame(timeline: Timeline, medium: Medium, width: float) -> _Frame:
    days = {run_id: float(date2num(date)) for run_id, date in timeline.dates.items()}
    first, last = min(days.values()), max(days.values())
    pad = max(0.03 * (last - first), SHORTEST_DAYS)
    return _Frame(timeline, medium, days, (first - pad, last + pad), width)


def _strip_labels(group: Group, width: float, medium: Medium) -> list[str]:
    """The parameters' names are shortened, or else left out, before a value is cut."""
    for name in (r"\g<0>", r"\1…=", ""):
        labels = [re.sub(r"(\w{1,3})\w*=", name, label) for label, _ in group.points]
        if (fitted := [fit(label, width, medium.points) for label in labels]) == labels:
            break
    return fitted


def _draw_axes(axes: Axes, frame: _Frame, labels: Sequence[str]) -> None:
    axes.set(xlim=frame.limits, ylim=(0.5 - len(labels), 0.5))
    axes.set_yticks([-index for index in range(len(labels))], labels)
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.spines["left"].set_visible(False)
    for index in range(0, len(labels), 2):
        axes.axhspan(-index - 0.5, -index + 0.5, color="#f3f5f8", lw=0, zorder=0)
    least, most = (3, 8) if frame.width > 3.3 else (2, 6)
    locator = AutoDateLocator(tz=UTC, minticks=least, maxticks=most)
    formats = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%H:%M:%S"]
    at_zero = ["", "%Y", "%b %d", "%b %d", "%H:%M", "%H:%M"]
    formatter = ConciseDateFormatter(locator, UTC, formats, None, at_zero, False)
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)


def _ends(timeline: Timeline, track: Track) -> str:
    rows = [track.rows[0], track.rows[-1]][: len(track.rows)]
    values = ((timeline.value(row), row["status"]) for row in rows)
    texts = (timeline.quantity.format(value) if value else status for value, status in values)
    return " \N{RIGHTWARDS ARROW} ".join(texts)


def _draw_track(axes: Axes, frame: _Frame, track: Track, middle: float, colour: str) -> None:
    timeline = frame.timeline
    logs = [math.log(value) for row in track.rows if (value := timeline.value(row))] or [0.0]
    centre, span = (max(logs) + min(logs)) / 2, max(max(logs) - min(logs), math.log(LEAST_SPAN))

    def height(value: float | None) -> float:
        offset = FILLED * (math.log(value) - centre) / span if value else 0
        return middle + min(max(offset, -0.48), 0.48)

    def mark(rows: Sequence[Row], **look: Any) -> None:
        if rows:
            heights = [height(timeline.value(row)) for row in rows]
            axes.plot(list(map(frame.day, rows)), heights, clip_on=False, **look)

    values = map(timeline.value, track.rows)
    line = [height(value) if value else math.nan for value in values]
    look: dict[str, Any] = _MEASURED | ({"ms": 1.2} if len(track.rows) > 12 * frame.width else {})
    axes.plot(list(map(frame.day, track.rows)), line, color=colour, **look)
    spans = ((row, interval(row, timeline.quantity.column)) for row in track.rows)
    if bars := [(frame.day(row), *map(height, span)) for row, span in spans if span]:
        days, lows, highs = zip(*bars, strict=True)
        axes.vlines(days, lows, highs, colors=colour, lw=0.6)
    mark(track.repeats, color=colour, zorder=1.9, **_REUSED)
    mark([row for row in track.rows if row["status"] != Status.OK], **_FAILED)
    moved = [change for change in track.changes if change.factor]
    mark([change.row for change in moved if change.lasted], **_CHANGED)
    mark([change.row for change in moved if not change.lasted], **_ONCE)
    _write_factors(axes, frame, moved, middle)
    axes.annotate(
        _ends(timeline, track),
        (frame.limits[1], middle),
        (5, 0),
        textcoords="offset points",
        va="center",
        size=frame.medium.small,
        color=GREY,
    )


def _write_factors(axes: Axes, frame: _Frame, changes: Sequence[Change], middle: float) -> None:
    """Each to the right of its mark or else to the left, if no other mark or text is there."""
    size, free = frame.medium.small - 0.5, 0.0
    column = frame.timeline.quantity.column
    places = [*(frame.inches(frame.day(change.row)) for change in changes), frame.width]
    for change, (at, end) in zip(changes, pairwise(places), strict=True):
        text = f"{format_ratio(change.factor or 1)} {frame.timeline.word(change)}"
        needed = text_width(text, size) + 0.14
        to_the_right = at + needed <= end
        if to_the_right or at - needed >= free:
            rose = change.row[column] > change.before[column]
            # The line has the mark's height only after a change that lasts. The text keeps off it.
            high = rose != (to_the_right and change.lasted)
            axes.annotate(
                text,
                (frame.day(change.row), middle + (0.2 if high else -0.2)),
                (6 if to_the_right else -6, 0),
                textcoords="offset points",
                ha="left" if to_the_right else "right",
                va="center",
                size=size,
                bbox=_BEHIND_TEXT,
            )
        free = at + needed * to_the_right


def _flags(frame: _Frame, group: Group) -> dict[str, _Flag]:
    """By run, in the fullest wording for which all have room. A number is that in the table."""
    ids = group_by(group.changes, lambda change: change.row["run_id"])
    runs = [run for run in frame.timeline.runs.values() if run.id in ids]
    for wording in zip(*(_wordings(frame, run) for run in runs), strict=True):
        flags, free = {}, [0.0] * MOST_TIERS
        for run, text in zip(runs, wording, strict=True):
            needed = text_width(text, frame.medium.small) + 0.06
            at = frame.inches(frame.days[run.id])
            start = max(min(at - needed / 2, frame.width + 0.4 - needed), 0)
            tier = next((tier for tier, end in enumerate(free) if end <= start), None)
            flags[run.id] = _Flag("" if tier is None else text, start, tier or 0)
            if tier is not None:
                free[tier] = start + needed
        if all(flag.text for flag in flags.values()):
            break
    return flags if runs else {}


def _wordings(frame: _Frame, run: Run) -> list[str]:
    label, commit = fit(run.label, 2.2, frame.medium.small), short_commit(run.commit or "")
    number = f"no. {frame.timeline.numbers[run.id]}"
    return [f"{label} ({commit})" if commit else label, commit or label, number]


def _draw_flags(axes: Axes, frame: _Frame, flags: Mapping[str, _Flag]) -> None:
    height = axes.bbox.height / axes.figure.dpi
    for run_id, flag in flags.items():
        rise = 0.03 + TIER * flag.tier
        axes.plot(
            [frame.days[run_id]] * 2,
            [0, 1 + rise / height],
            transform=axes.get_xaxis_transform(),
            clip_on=False,
            zorder=1,
            **_RUN,
        )
        _above(axes, flag.text, flag.start + 0.03, rise, size=frame.medium.small, bbox=_BEHIND_TEXT)


def _above(axes: Axes, text: str, left: float, rise: float, **look: Any) -> None:
    """In inches from the plot's upper left corner."""
    offset = (72 * left, 72 * rise)
    axes.annotate(text, (0, 1), offset, "axes fraction", "offset points", va="bottom", **look)


def _legend(tracks: Sequence[Track], medium: Medium) -> Legend:
    moved = [change for track in tracks for change in track.changes if change.factor]
    marks = {
        "a run, on each point's own log scale": (not medium.is_paper, _MEASURED | {"color": GREY}),
        "changed": (any(change.lasted for change in moved), _CHANGED),
        "in one run only": (not all(change.lasted for change in moved), _ONCE),
        "failed": (
            any(row["status"] != Status.OK for track in tracks for row in track.rows),
            _FAILED,
        ),
        "reused": (any(track.repeats for track in tracks), _REUSED | {"color": GREY}),
    }
    return {name: Line2D([], [], **look) for name, (shown, look) in marks.items() if shown}
