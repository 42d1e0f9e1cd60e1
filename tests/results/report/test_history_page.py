import csv

import pytest

from support.rows import PUBLISHED, night, nights, point, reused_from, table, write_jsonl, write_run
from sweep.cli.main import main
from sweep.results.history import tracks
from sweep.results.report import history_page
from sweep.results.report.history_figure import draw_history
from sweep.results.report.medium import Medium
from sweep.results.report.quantity import EAGER
from sweep.results.report.timeline import Timeline, grouped
from sweep.results.rows import to_rows
from sweep.results.runs import runs_of


def timeline_of(rows):
    rows = to_rows(table(rows))
    runs = runs_of(rows)
    return Timeline(runs, grouped(tracks(rows, runs, "ms"), ()), EAGER, "ms")


def history(workdir, rows, *arguments):
    write_jsonl(workdir / "rows.jsonl", rows)
    assert main(["report", "rows.jsonl", *map(str, arguments), "--history"]) == 0
    return (workdir / "report/tables.md").read_text("utf-8")


def test_the_page_names_the_run_and_the_commit_of_each_change(workdir):
    rows = nights(1.0, 1.0, (1.5, {"tag": "<b>tiles"}), (1.5, reused_from(3)), "oom")
    text = history(workdir, [*rows, night(4, of=point(resolution=32))], PUBLISHED)
    assert "tiles (2026-03-03, 03abcde): hyena/auto is 1.50\N{MULTIPLICATION SIGN} slower" in text
    assert "since night2: commit, from 02abcde to 03abcde" in text
    assert "night5 (2026-03-05, 05abcde): hyena/auto is now oom" in text
    assert f"for want of a date: {PUBLISHED.stem}" in text
    assert "id0" not in text
    assert "<b>tiles" not in (workdir / "report/index.html").read_text("utf-8")
    with (workdir / "report/history.csv").open(encoding="utf-8") as file:
        lines = [line for line in csv.DictReader(file) if line["seq_len"] == "16"]
    changes = {line["date"][:10]: line["change"] for line in lines}
    assert [changes[f"2026-03-0{day}"] for day in range(1, 6)] == ["", "", "slower", "", "now oom"]


def test_a_change_without_a_change_of_code_says_so(workdir):
    shared = {"commit": "01abcdef", "warnings": [{"kind": "shared_gpu", "message": ""}]}
    text = history(workdir, nights((1.0, {"commit": "01abcdef"}), (2.0, shared)))
    assert "The code and the versions are those of night1." in text
    assert "slower (B has shared_gpu)" in text.replace("\\", "")


@pytest.mark.parametrize(
    ("metric", "found"),
    [("tokens_per_s", "slower at 1 point"), ("mem_gb", "lower at 1 point")],
)
def test_a_rate_is_judged_by_its_time_and_memory_by_itself(workdir, metric, found):
    rows = nights((1.0, {"tokens_per_s": 8, "mem_gb": 2}), (2.0, {"tokens_per_s": 4, "mem_gb": 1}))
    assert f"2.00\N{MULTIPLICATION SIGN} {found}" in history(workdir, rows, "--metric", metric)


def test_a_history_of_one_run_says_so_and_leaves_its_report_alone(workdir):
    run = write_run(workdir / "run", [point()], nights("skipped"), run_id="id01")
    assert main(["report", "run", "--history"]) == 0
    assert "This is one run" in (workdir / "report/tables.md").read_text("utf-8")
    assert not run.report.exists()


def test_rows_without_dates_have_no_history(workdir, capsys):
    assert main(["report", str(PUBLISHED), "--history"]) == 2
    assert "no row has a date" in capsys.readouterr().err


def test_a_large_history_keeps_the_latest_runs_and_what_changed(workdir, monkeypatch):
    for name, value in {"MOST_ROWS": 6, "MOST_FIGURES": 1, "ROOM": 4}.items():
        monkeypatch.setattr(history_page, name, value)
    text = history(workdir, [*nights(1, 1, 1, 1), *nights(1, 1, 1, 2, of=point("mamba/auto"))])
    assert "the latest 3 of 4 runs" in text and "1 of 2 points" in text
    assert "mamba/auto" in (workdir / "report/history.csv").read_text("utf-8")


def test_each_card_has_a_plot_and_each_length_a_strip():
    times = (1.0, (0.5, {"device": "NVIDIA H200"}))
    rows = [row for size in (1024, 16) for row in nights(*times, of=point(resolution=size))]
    assert [(g.title, [label for label, _ in g.points]) for g in timeline_of(rows).groups] == [
        ("hyena/auto (H100)", ["16", "1K"]),
        ("hyena/auto (H200)", ["16", "1K"]),
    ]


@pytest.mark.parametrize(
    ("width", "label"),
    [
        (None, "video in_channels=128 residual=true"),
        (5, "video in_…=128 res…=true"),
        (3, "video 128 true"),
    ],
)
def test_a_strip_is_named_by_its_case_and_the_values_that_differ_within_it(width, label):
    points = [point("conv", case="image", data_dim=2, batch_size=4, in_channels=64)] + [
        point("conv", case="video", in_channels=channels, residual=residual)
        for channels in (64, 128)
        for residual in (False, True)
    ]
    timeline = timeline_of([row for one in points for row in nights(1, 1, of=one)])
    (axes,) = draw_history(
        timeline, timeline.groups, {"conv": "blue"}, Medium(width=width)
    ).figure.axes
    labels = [text.get_text() for text in axes.get_yticklabels()]
    assert (labels[0], labels[-1], len(set(labels))) == ("image", label, 5)


@pytest.mark.parametrize(
    ("times", "flag"), [((1, 1, 2), "night3 (03abcde)"), ((1, 1, 2, 2) * 7, "03abcde")]
)
def test_the_figure_names_the_runs_that_changed_as_fully_as_there_is_room(times, flag):
    timeline = timeline_of(nights(*times))
    layout = draw_history(timeline, timeline.groups, {"hyena/auto": "blue"}, Medium(width=5))
    (axes,) = layout.figure.axes
    assert flag in [text.get_text() for text in axes.texts]
    rings = [line for line in axes.lines if line.get_markersize() > 7]
    assert [day - rings[0].get_xdata()[0] for day in rings[0].get_xdata()] == pytest.approx(
        range(0, len(times) - 2, 2)
    )


def test_a_report_of_several_runs_names_them_in_the_order_of_their_dates(workdir):
    rows = nights((1.0, {"tag": "old", "code_hash": "beef"}), (2.0, {"tag": "new"}))
    write_jsonl(workdir / "rows.jsonl", rows)
    assert main(["report", "rows.jsonl"]) == 0
    text, _, provenance = (workdir / "report/tables.md").read_text("utf-8").partition("Provenance")
    assert text.index("| hyena/auto (old)") < text.index("| hyena/auto (new)")
    assert "beef" not in text and "| Run | old |" in provenance


def test_the_conditions_keep_the_experiments_order(workdir):
    points = [point("mamba/auto"), point("hyena/auto")]
    write_run(workdir / "run", points, [night(1, of=one, run_id="run") for one in points])
    assert main(["report", "run", "--history"]) == 0
    text = (workdir / "report/tables.md").read_text("utf-8")
    assert text.index("| mamba/auto") < text.index("| hyena/auto")
