"""Labels in a script that Matplotlib's own font lacks."""

import warnings

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.font_manager import fontManager

from support.rows import point, row, table
from sweep.results.report import write_report
from sweep.results.report.figure_layout import fit, text_width, wrap
from sweep.results.report.fonts import FALLBACKS, with_fallbacks

LABEL = "注意"
ROWS = [row(point(LABEL, size, workload="hyena")) for size in (16, 32)]


@pytest.fixture
def no_fallbacks(monkeypatch):
    others = [font for font in fontManager.ttflist if font.name not in FALLBACKS]
    monkeypatch.setattr(fontManager, "ttflist", others)
    yield
    fontManager._findfont_cached.cache_clear()


def write_font(path, family):
    """It has a triangle for each character of the label, and no bold."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 800))
    pen.lineTo((1000, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "triangle"], pen.glyph())
    font = FontBuilder(1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap(dict.fromkeys(map(ord, LABEL), "triangle"))
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": family, "styleName": "Regular", "psName": "Triangles"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return path


def test_an_installed_font_gives_the_characters_that_the_usual_one_lacks(
    no_fallbacks, tmp_path, caplog
):
    fontManager.addfont(write_font(tmp_path / "font.ttf", "IPAGothic"))
    page = write_report(table(ROWS), tmp_path)
    assert b"Triangles" in (tmp_path / "time.pdf").read_bytes()
    assert "show boxes" not in page.read_text("utf-8") and not caplog.text


def test_characters_that_no_font_has_are_named_once(no_fallbacks, tmp_path, caplog, recwarn):
    page = write_report(table(ROWS), tmp_path)
    assert len(list(tmp_path.glob("*.png"))) > 1
    for text in (page.read_text("utf-8"), caplog.text):
        assert text.count("The figures show boxes for 意 注,") == 1
    assert not [one for one in recwarn if "Glyph" in str(one.message)]


def test_other_warnings_still_reach_the_user(monkeypatch):
    shown = []
    monkeypatch.setattr(warnings, "showwarning", lambda message, *_: shown.append(str(message)))
    with with_fallbacks():
        warnings.warn("another", stacklevel=1)
    assert shown == ["another"]


def test_a_wide_character_takes_the_room_of_two_letters():
    assert text_width(LABEL) == text_width("four")
    assert wrap(LABEL * 4, 8, 3) == [LABEL * 2] * 2
    assert text_width(fit(LABEL * 20, 1.0)) <= 1.0
