"""Tells the user of a list that may be one number with its digits in groups, as in [16,384]."""

import logging
import re

_GROUPED = re.compile(r"(?<![\w.*^])\d{1,3}(?:,\d{3})+(?![\w.*^])")

log = logging.getLogger(__name__)


def note_digit_groups(where: str, written: str) -> None:
    """`written` is a list as it was typed. Powers of two, as in [64,128], leave no doubt."""
    for text in _GROUPED.findall(written):
        parts = text.split(",")
        if not all(part[0] != "0" and int(part).bit_count() == 1 for part in parts):
            log.warning(
                "%s: %s is read as %d values. For one number write %s; for several, a space after "
                "each comma ends this note.",
                *(where, text, len(parts), "".join(parts)),
            )
