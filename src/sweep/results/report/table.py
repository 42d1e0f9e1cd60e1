"""A table of the report, apart from its markup, and its form in Markdown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

MOST_ROWS = 200


@dataclass(frozen=True)
class Cell:
    text: str = ""
    aside: str = ""  # in smaller, paler type
    colour: str | None = None  # of a series' swatch
    tone: str | None = None  # a status or an outcome, or `best`


@dataclass(frozen=True)
class Table:
    header: Sequence[Cell]
    alignment: str  # a letter for each column: `l` left, `r` right, `p` prose that may wrap
    rows: Sequence[Sequence[Cell]]
    title: str = ""

    @property
    def shown(self) -> Sequence[Sequence[Cell]]:
        return self.rows[:MOST_ROWS]

    @property
    def left_out(self) -> int:
        return len(self.rows) - len(self.shown)

    def without_empty(self, column: int) -> "Table":
        """Drops that column if no row fills it."""
        if any(row[column].text for row in self.rows):
            return self
        header, *rows = ([*row[:column], *row[column + 1 :]] for row in (self.header, *self.rows))
        return Table(
            header, self.alignment[:column] + self.alignment[column + 1 :], rows, self.title
        )


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    tables: Sequence[Table]


def cells(*texts: str) -> list[Cell]:
    return [Cell(text) for text in texts]


def markdown(title: str, paragraphs: Sequence[str], sections: Sequence[Section]) -> str:
    blocks = [f"# {_escape(title)}", *map(_paragraph, paragraphs)]
    for section in sections:
        blocks += [f"## {section.title}", _paragraph(section.note)]
        for table in section.tables:
            blocks += [table.title and f"### {_escape(table.title)}", _table(table)]
            if table.left_out:
                blocks.append(f"And {table.left_out} more rows.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(table: Table) -> str:
    rule = ["---:" if letter == "r" else "---" for letter in table.alignment]
    lines = [map(_cell, table.header), rule, *(map(_cell, row) for row in table.shown)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(cell: Cell) -> str:
    text = f"**{_escape(cell.text)}**" if cell.tone == "best" else _escape(cell.text)
    return f"{text} ({_escape(cell.aside)})".strip() if cell.aside else text


def _paragraph(text: str) -> str:
    """Also escapes what would start a list or a rule."""
    return re.sub(r"^(\d*)([-+.)=])(?!\d)", r"\1\\\2", _escape(text))


def _escape(text: str) -> str:
    """An underscore inside a word marks nothing, so `hidden_dim` stays as it is."""
    text = " ".join(text.split())
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)
