"""Plain text for a terminal or a log."""

import shutil
import textwrap
from collections.abc import Container, Mapping, Sequence
from typing import Any

from sweep.core.point import LENGTH_PARAMS, Point
from sweep.core.units import format_size

NARROWEST, WIDEST = 40, 100


def width() -> int:
    """Of a line of prose: the terminal's, within what reads well. A file gets the widest."""
    return min(max(shutil.get_terminal_size((WIDEST, 0)).columns, NARROWEST), WIDEST)


def wrap(prose: str, first: str = "", rest: str | None = None) -> str:
    """`first` opens the first line, and `rest` the others: by default, spaces as wide."""
    lines = textwrap.wrap(
        one_line(prose),
        width(),
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines) or first.rstrip()


def sentences(prose: str) -> str:
    """Each starts a line."""
    return "\n".join(map(wrap, prose.replace(". ", ".\n").splitlines()))


def table(rows: Sequence[Sequence[str]], indent: str = "", right: Container[int] = ()) -> str:
    """`right` are the right-aligned columns. No cell is wrapped or cut, so that `grep` works."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    forms = {i: f"{'>' if i in right else '<'}{width}" for i, width in enumerate(widths) if width}
    lines = ("  ".join(format(row[i], form) for i, form in forms.items()) for row in cells)
    return "\n".join(indent + line.rstrip() for line in lines)


def without_empty_columns(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """The first row is the header, which alone keeps no column."""
    return list(
        zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True)
    )


def one_line(text: str) -> str:
    """Users' text must not move the cursor or colour the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def counts(by_status: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in by_status.items() if count)


def shape(params: Mapping[str, Any]) -> str:
    """`4K` in 1D, `64^2 = 4K` or `32x128 = 4K` above."""
    if "seq_len" not in params:
        return ""
    tokens = format_size(params["seq_len"])
    if params["data_dim"] == 1:
        return tokens
    resolution = params["resolution"]
    power = "" if isinstance(resolution, str) else f"^{params['data_dim']}"
    return f"{resolution}{power} = {tokens}"


class Labels:
    """Names a curve within its series: its case, and the parameters that vary within that case."""

    def __init__(self, points: Sequence[Point]) -> None:
        first: dict[object, Point] = {}
        self._varying: dict[object, set[str]] = {}
        for point in points:
            group = (point.series, point.case_name)
            sample = first.setdefault(group, point).params
            differing = (name for name, value in point.params.items() if sample.get(name) != value)
            self._varying.setdefault(group, set()).update(differing)

    def __call__(self, point: Point) -> str:
        varying = self._varying[point.series, point.case_name] - set(point.formulas or ())
        if point.seq_len:  # `shape` shows those.
            varying = varying - set(LENGTH_PARAMS)
        settings = [f"{name}={value}" for name, value in point.params.items() if name in varying]
        return " ".join(filter(None, [point.case_name, *settings]))

    def of_point(self, point: Point) -> str:
        """Also the values that were worked out, which may change along a curve."""
        worked_out = [f"{name}={point.params[name]}" for name in point.formulas or ()]
        return " ".join(filter(None, [self(point), *worked_out]))

    def full(self, point: Point) -> str:
        return " ".join(filter(None, [point.series, self.of_point(point), shape(point.params)]))
