"""Notes where a `${...}` looks as if it followed the point, and does not."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence

from sweep.planning.grids import Grid
from sweep.planning.module_template import PLACEHOLDER, texts_in

_OF_A_MODULE = ("module", "reference", "inputs")
_SIGN = r"(?:\*| [-+] | //? )"  # Without spaces, - and / are as likely to be part of a name.
_ARITHMETIC = re.compile(rf"{PLACEHOLDER.pattern} *{_SIGN}|{_SIGN} *{PLACEHOLDER.pattern}")

log = logging.getLogger(__name__)


def note_untied(grids: Sequence[Grid], references: Mapping[str, str]) -> None:
    """`references` has the key that each `${KEY}` refers to, by the key where it stands."""
    for note in dict.fromkeys(note for grid in grids for note in _notes(grid, references)):
        log.warning("%s", note)


def _notes(grid: Grid, references: Mapping[str, str]) -> Iterator[str]:
    series = grid.series
    for text in texts_in([series.module, series.reference, series.inputs]):
        if _ARITHMETIC.search(text):
            yield (
                f"{series.key}: your module gets {text} as text. To have it worked out, give it a "
                "name in the series' `params`, and pass ${point:NAME}."
            )
    axes = {axis.key: name for name, axis in grid.axes.items() if len(axis.values) > 1}
    for key, target in references.items():
        if target not in axes:
            continue
        remedy = f"write ${{point:{axes[target]}}}"
        if key in axes:
            yield (
                f"{key}: ${{{target}}} copies all values of that axis, so the two multiply. "
                f"To give each point one value for both, {remedy}."
            )
        elif key.startswith(tuple(f"{series.key}.{part}." for part in _OF_A_MODULE)):
            yield (
                f"{key}: ${{{target}}} gives your module all values of that axis at once. "
                f"For each point's own, {remedy}."
            )
