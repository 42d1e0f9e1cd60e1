import json
import shutil
import string
import subprocess

import pytest

from support.rows import point, row, table
from sweep.results.report import Options, write_report
from sweep.results.report.latex import escape

AWKWARD = f"[{string.punctuation} \\input{{x}} ^^41 é ß \N{GREEK SMALL LETTER ALPHA} 長 \x1b\n\n*"


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setattr("sweep.results.report.writing.draw", lambda *_: [])

    def write(rows, title=""):
        write_report(table(rows), tmp_path, Options(title), description=title)
        return [(tmp_path / name).read_text("utf-8") for name in ("tables.md", "tables.tex")]

    return write


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("50% a_b & #1 $", r"50\% a\_b \& \#1 \$"),
        (r"\input{x}", r"$\backslash$input$\{$x$\}$"),
        ("^^5c~", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("[1]*<|>", "{[}1{]}{*}$<$$|$$>$"),
        ("\N{GREEK CAPITAL LETTER LAMDA} \N{LESS-THAN OR EQUAL TO} 4", r"$\Lambda$ $\leq$ 4"),
        ("--x\n\ny", "-{}-x y"),
        ("e\N{COMBINING ACUTE ACCENT} 3 \N{MICRO SIGN}s 長", r"\'{e} 3 $\mu$s {[}U+9577{]}"),
    ],
)
def test_text_stays_text(text, escaped):
    assert escape(text) == escaped


def test_both_files_carry_the_conditions_and_so_does_each_table_for_a_paper(written):
    rows = [
        row(point(series, n, hidden_dim=64, dtype="fp16"), parameters=weights)
        for series, weights in (("hyena/auto", 21_000), ("attention/sdpa", 16_384))
        for n in (16, 32)
    ]
    markdown, tex = written(rows)
    assert "Device: NVIDIA H100. dtype: fp16. Pass: forward." in markdown
    assert "| attention/sdpa | torch_fft | not causal | 16.4k | hidden_dim=64, " in markdown
    assert r"hyena/auto & torch\_fft & causal & 21k & \raggedright hidden\_dim=64, " in tex
    tables = tex.split(r"\begin{table}")[1:]
    assert len(tables) == 4
    for word in ("NVIDIA H100", "fp16", r"hidden\_dim=64", "not causal", r"\toprule"):
        assert all(word in one for one in tables)


def test_the_conditions_name_a_users_layer_and_its_arguments(written):
    layer = {"_target_": "my.LowRank", "rank": 32, "shape": list(range(20))}
    rows = [
        row(point("ours", n, workload="module"), module=json.dumps({"module": layer | {"taps": n}}))
        for n in (16, 32)
    ]
    assert "| my.LowRank (rank=32, taps=16 or 32, …) |" in written(rows)[0]


def test_a_lopsided_interval_is_given_by_both_its_ends(written):
    markdown, tex = written([row(point(), 10.0, ms_low=9.0, ms_high=19.0)])
    assert "10 ms (\N{MINUS SIGN}10.0% to +90.0%)" in markdown
    assert r"$-$10.0\% to +90.0\%" in tex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_it_compiles_with_any_text_and_with_tables_longer_and_wider_than_a_page(written, tmp_path):
    rows = [
        row(point(f"{AWKWARD}{n}", size, workload="hyena", case=AWKWARD), device=AWKWARD)
        for n in range(3)
        for size in range(1, 71)
    ]
    assert written(rows, AWKWARD)[1].isascii()
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "tables.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Float too large" not in done.stdout
