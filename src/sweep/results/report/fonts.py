"""The fonts of a figure, and what to say of characters that none of them has."""

import logging
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

# For Chinese, Japanese and Korean. Matplotlib takes each character from the first that has it.
# Those in TrueType come first: PDF readers complain of how it embeds the others.
FALLBACKS = (
    *("WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("IPAexGothic", "IPAPGothic", "IPAGothic", "VL Gothic", "TakaoGothic", "NanumGothic"),
    *("Microsoft YaHei", "SimHei", "Arial Unicode MS"),
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans JP", "Noto Sans SC", "Noto Sans TC"),
    *("Noto Sans KR", "Source Han Sans", "Source Han Sans SC"),
)
MOST_SHOWN = 8

_MISSING = re.compile(r"Glyph (\d+) .* missing")


@contextmanager
def with_fallbacks() -> Iterator[set[str]]:
    """Gives a set, which fills with the characters that Matplotlib has drawn as boxes."""
    import matplotlib  # slow to import, and a report may have no figure
    from matplotlib.font_manager import fontManager

    installed = set(fontManager.get_font_names())
    families = ["sans-serif", *(name for name in FALLBACKS if name in installed)]
    missing: set[str] = set()
    show = warnings.showwarning

    def collect(message: Warning | str, *others: Any, **named: Any) -> None:
        if found := _MISSING.match(str(message)):
            missing.add(chr(int(found[1])))
        else:
            show(message, *others, **named)

    with (
        matplotlib.rc_context({"font.family": families}),
        warnings.catch_warnings(),
        _quiet_on_bold(),
    ):
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        warnings.filterwarnings("always", _MISSING.pattern)
        warnings.showwarning = collect
        yield missing


@contextmanager
def _quiet_on_bold() -> Iterator[None]:
    """Matplotlib tells of each fallback that has no bold, even where no text needs that font."""

    def is_news(record: logging.LogRecord) -> bool:
        return "Failed to find font weight" not in record.getMessage()

    log = logging.getLogger("matplotlib.font_manager")
    log.addFilter(is_news)
    try:
        yield
    finally:
        log.removeFilter(is_news)


def missing_notice(characters: Collection[str]) -> str:
    from matplotlib import get_cachedir

    shown = " ".join(sorted(characters)[:MOST_SHOWN]) + " …" * (len(characters) > MOST_SHOWN)
    return (
        f"The figures show boxes for {shown}, which their fonts lack. For Chinese, Japanese or "
        "Korean, install WenQuanYi Micro Hei (on Debian, fonts-wqy-microhei), delete "
        f"fontlist-*.json in {get_cachedir()}, and run `sweep report` again."
    )
