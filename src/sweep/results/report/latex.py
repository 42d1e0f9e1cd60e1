"""The report's tables as a LaTeX document, from which each can be copied into a paper whole.

It is all ASCII and needs only booktabs and graphicx, so that it compiles under any engine, class
and font encoding.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from sweep.results.report.table import Cell, Section, Table

ROWS_ON_A_PAGE = 32
PROSE_ROWS_ON_A_PAGE = 10
FLOATS_AT_ONCE = 12  # LaTeX holds back only so many.

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi"
_MORE_GREEK = "pi rho varsigma sigma tau upsilon phi chi psi omega"
_CAPITALS = "Gamma Delta Theta Xi Pi Sigma Phi Psi Omega"
_MATHS = {
    "MICRO SIGN": "mu",
    "MULTIPLICATION SIGN": "times",
    "PLUS-MINUS SIGN": "pm",
    "LESS-THAN OR EQUAL TO": "leq",
    "GREATER-THAN OR EQUAL TO": "geq",
    "ALMOST EQUAL TO": "approx",
    "RIGHTWARDS ARROW": "rightarrow",
    "MIDDLE DOT": "cdot",
    "INFINITY": "infty",
    "SCRIPT SMALL L": "ell",
    "GREEK CAPITAL LETTER LAMDA": "Lambda",
    **{f"GREEK CAPITAL LETTER {name.upper()}": name for name in _CAPITALS.split()},
}
_SYMBOLS = {
    **{unicodedata.lookup(name): f"$\\{command}$" for name, command in _MATHS.items()},
    **{char: f"\\{char}" for char in "#$%&_"},
    **{char: f"$\\{char}$" for char in "{}"},
    **{char: f"${char}$" for char in "<>|"},
    # After the end of a row, these two would be taken for its options.
    **{char: f"{{{char}}}" for char in "[]*"},
    **{chr(0x3B1 + index): f"$\\{name}$" for index, name in enumerate(_GREEK.split())},
    **{chr(0x3C0 + index): f"$\\{name}$" for index, name in enumerate(_MORE_GREEK.split())},
    "\\": r"$\backslash$",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\`{}",
    '"': "''",
    "\N{MINUS SIGN}": "$-$",
    "\N{SUPERSCRIPT TWO}": "$^2$",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
    "\N{LEFT SINGLE QUOTATION MARK}": "{`}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{LEFT DOUBLE QUOTATION MARK}": "{``}",
    "\N{RIGHT DOUBLE QUOTATION MARK}": "''",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
# By the combining character that each stands for.
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escape(text: str) -> str:
    """A character that pdfLaTeX has no glyph for is given by its number, as in [U+9577]."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    # Two hyphens or commas would be set as one other sign.
    return re.sub(r"(.)(?=(\1)?)", lambda m: _char(m[1]) + "{}" * (m[2] in ("-", ",")), text)


def _char(char: str) -> str:
    if char in _SYMBOLS:
        return _SYMBOLS[char]
    if char.isascii() and char.isprintable():
        return char
    parts = unicodedata.normalize("NFD", char)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1]]}{{{parts[0]}}}"
    return f"{{[}}U+{ord(char):04X}{{]}}"


def latex(title: str, paragraphs: Sequence[str], sections: Sequence[Section]) -> str:
    floats = [one for section in sections for t in section.tables for one in _floats(section, t)]
    for index in range(FLOATS_AT_ONCE, len(floats), FLOATS_AT_ONCE):
        floats[index] = f"\\clearpage\n{floats[index]}"
    blocks = [
        "% A table that is copied from here needs booktabs and graphicx.\n"
        "\\documentclass{article}\n\\usepackage[margin=1in]{geometry}\n"
        "\\usepackage{booktabs}\n\\usepackage{graphicx}\n\\begin{document}",
        f"\\section*{{{escape(title)}}}",
        *(f"\\noindent {escape(text)}\\medskip" for text in paragraphs if text),
        *floats,
        "\\end{document}",
    ]
    return "\n\n".join(blocks) + "\n"


def _floats(section: Section, table: Table) -> Iterator[str]:
    name = f"{section.title}: {table.title}" if table.title else section.title
    more = f"{table.left_out} more rows are left out." if table.left_out else ""
    columns = (r"p{0.4\linewidth}" if letter == "p" else letter for letter in table.alignment)
    head = [f"\\begin{{tabular}}{{@{{}}{''.join(columns)}@{{}}}}", r"\toprule"]
    head += [_row(table.header, table.alignment), r"\midrule"]
    step = PROSE_ROWS_ON_A_PAGE if "p" in table.alignment else ROWS_ON_A_PAGE
    for start in range(0, len(table.shown), step):
        rest = ("(Continued.)",) if start else (section.note, more)
        yield "\n".join(
            [
                r"\begin{table}[!htbp]",
                r"\centering\small",
                f"\\caption{{{escape(' '.join((f'{name}.', *rest)))}}}\\smallskip",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                *head,
                *(_row(row, table.alignment) for row in table.shown[start : start + step]),
                r"\bottomrule",
                r"\end{tabular}}",
                r"\end{table}",
            ]
        )


def _row(row: Sequence[Cell], alignment: str) -> str:
    texts = (
        rf"\raggedright {_cell(cell)}" if letter == "p" else _cell(cell)
        for cell, letter in zip(row, alignment, strict=True)
    )
    return " & ".join(texts) + (r" \tabularnewline" if "p" in alignment else r" \\")


def _cell(cell: Cell) -> str:
    text = rf"\textbf{{{escape(cell.text)}}}" if cell.tone == "best" else escape(cell.text)
    return rf"{text} {{\scriptsize ({escape(cell.aside)})}}".strip() if cell.aside else text
