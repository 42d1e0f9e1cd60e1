import csv
import io
from html.parser import HTMLParser

import pytest

from support.rows import point, row, table
from sweep.results.gates import Verdict
from sweep.results.report import Options, limits, write_report
from sweep.results.report.curve_figure import draw_curves
from sweep.results.report.quantity import TIMES
from sweep.results.report.style import Style

ROWS = [
    *(row(point("hyena/auto", n), n / 16) for n in (16, 32, 64, 128)),
    *(row(point("attention/sdpa", n), n**2 / 400, checked="none") for n in (16, 32)),
    row(point("attention/sdpa", 64), 0.001, status="mismatch", detail="rel_err 1.4"),
    row(point("attention/sdpa", 128), None, status="skipped", predicted_ms=41.0),
]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text += data


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8"))))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_report(table(ROWS), tmp_path_factory.mktemp("report")).parent


def test_the_page_holds_its_figures_and_they_lie_beside_it_too(report):
    page = Page(report / "index.html")
    assert [source[:22] for source in page.sources] == ["data:image/png;base64,"] * 2
    assert not page.tags & {"script", "link"}
    for stem in ("time", "memory"):
        assert (report / f"{stem}.png").read_bytes().startswith(b"\x89PNG")
        assert b"/FontFile2" in (report / f"{stem}.pdf").read_bytes()


def test_a_figures_data_has_neither_a_wrong_nor_a_predicted_time_as_a_measurement(report):
    data = [line for line in read_csv(report / "time.csv") if line["series"] == "attention/sdpa"]
    assert [(line["ms"], line["predicted_ms"]) for line in data] == [
        ("0.64", ""),
        ("2.56", ""),
        ("", ""),
        ("", "41"),
    ]


def test_the_tables_give_reach_speed_up_crossover_and_failures(report):
    text = (report / "tables.md").read_text("utf-8")
    assert "| 1D | hyena/auto | 128 | 8 ms | 128 KiB | 1.00 (± 0.01) | 16 to 128 |" in text
    assert "| 1D | hyena/auto | attention/sdpa | 32 | 1.28" in text
    assert "| 1D | hyena/auto | attention/sdpa | 25 | 16 | 32 |" in text
    assert "| mismatch | attention/sdpa | 1 | seq_len=64 | rel_err 1.4 |" in text
    assert "skipped (predicted 41 ms)" in text


def test_predictions_and_unchecked_points_look_different_from_measurements():
    panels = limits.panels_within_limits(table(ROWS))
    (axes,) = draw_curves(panels, TIMES["ms"], Style.of(panels)).figure.axes
    assert not [line for line in axes.lines if 0.001 in line.get_ydata()]
    (predicted,) = [line for line in axes.lines if 41.0 in line.get_ydata()]
    assert predicted.is_dashed() and predicted.get_marker() == "None"
    (hollow,) = [line for line in axes.lines if line.get_markerfacecolor() == "white"]
    assert list(hollow.get_ydata()) == [0.64, 2.56]


def test_text_stays_text(tmp_path):
    text = "=<script>$\\bad{$|*x*\n</script> 長\x1b[0m"
    warnings = [{"kind": text, "message": text}]
    columns = {"device": text, "backend": text, "warnings": warnings, "mem_gb": None}
    rows = [row(point(text, n, workload="hyena", case=text), **columns) for n in (16, 32)]
    rows.append(row(point(text, workload="hyena", data_dim=2), **columns))
    rows.append(row(point(text, 64, workload="hyena"), None, status="error", detail=text))
    verdicts = [Verdict(text, "failed", text)]
    page = Page(
        write_report(
            table(rows), tmp_path, Options(title=text), description=text, verdicts=verdicts
        )
    )
    assert "script" not in page.tags and text in page.text
    markdown = (tmp_path / "tables.md").read_text("utf-8")
    assert "<script" not in markdown and "&lt;script&gt;\\$\\\\bad{\\$\\|\\*x\\* " in markdown
    assert read_csv(tmp_path / "time-bars.csv")[0]["series"] == f"'{text}"


@pytest.mark.parametrize("rows", [[], [row(point(), None, status="oom", detail="it was full")]])
def test_a_run_without_an_ok_row_has_a_page_and_loses_earlier_figures(tmp_path, rows):
    write_report(table([row(point(), mem_gb=None)]), tmp_path)
    (tmp_path / "mine.png").touch()
    page = Page(write_report(table(rows), tmp_path))
    assert "No point is ok" in page.text and all(one["detail"] in page.text for one in rows)
    assert {path.name for path in tmp_path.iterdir()} == {
        "index.html",
        "tables.md",
        "tables.tex",
        "mine.png",
    }


def test_a_large_sweep_shows_every_series_at_some_sizes_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 4)
    rows = [
        row(point(series, n, hidden_dim=hidden), mem_gb=None)
        for series in ("hyena/auto", "mamba/auto")
        for hidden in (64, 128, 256)
        for n in (16, 32)
    ]
    rows[-1] |= {"status": "error", "detail": "the last one broke"}
    page = Page(write_report(table(rows), tmp_path))
    assert "show 4 of 12 points" in page.text and "the last one broke" in page.text
    assert {line["series"] for line in read_csv(tmp_path / "time.csv")} == {
        "hyena/auto",
        "mamba/auto",
    }


def test_a_layer_that_mixes_no_tokens_is_named_above_its_speed_ups(tmp_path, monkeypatch):
    monkeypatch.setattr("sweep.results.report.writing.draw", lambda *_: [])
    warnings = [{"kind": "no_mixing", "message": "m"}]
    rows = [*ROWS, row(point("mine", 128, workload="module"), 0.1, warnings=warnings)]
    text = (write_report(table(rows), tmp_path).parent / "tables.md").read_text()
    assert "mine mixes no tokens." in text.partition("## Speed-ups")[0]
