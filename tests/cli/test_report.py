import csv
from dataclasses import replace

import pytest

from support.rows import PUBLISHED, point, row, table, write_jsonl, write_run
from sweep.cli.main import main
from sweep.cli.selection import select
from sweep.core.errors import InputError
from sweep.core.gate import Gate
from sweep.core.plan import Report
from sweep.results.report.figures import draw

ROWS = [
    row(point(series, size, dtype=dtype, workload="hyena"))
    for series in ("a", "b", "a,b")
    for size in (16, 1024, 3000)
    for dtype in ("bf16", "fp32")
]


def figure_data(folder):
    with (folder / "time.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_runs_report_uses_its_metric_description_and_gates(sweep):
    points = [point(resolution=size) for size in (16, 32, 64)]
    rows = [row(one, one.seq_len, device_ms=0.5, mem_gb=None) for one in points]
    gates = [Gate("quick", "ms", max=40)]
    run = write_run(
        sweep.cwd / "run", points, rows, metric="device_ms", description="Mine", gates=gates
    )
    done = sweep("report", "run", "--where", "seq_len=16..32")
    assert "gate quick: failed" in done.stdout
    assert "Mine (only seq_len=16..32)" in (run.report / "index.html").read_text("utf-8")
    assert [line["device_ms"] for line in figure_data(run.report)] == ["0.5", "0.5"]


def test_published_rows_are_reported_as_they_are(sweep):
    sweep("report", PUBLISHED, "--metric", "device_ms")
    assert len(figure_data(sweep.cwd / "report")) == 15
    text = (sweep.cwd / "report/tables.md").read_text("utf-8")
    assert "no intervals" in text and "No row has device_ms" in text


@pytest.fixture
def widths(workdir, monkeypatch):
    """Reports a run in this process, without its figures. Gives the text of tables.md."""
    monkeypatch.setattr("sweep.results.report.writing.draw", lambda *_: [])
    points = [
        point(series, size, hidden_dim=width)
        for series in ("mamba/auto", "hyena/auto")
        for width in (64, 128)
        for size in (16, 32)
    ]
    rows = [row(one, one.seq_len, tokens_per_s=1e3, mine=2.5) for one in points]
    report = Report("Mine", "hidden_dim", "tokens_per_s", colors={"hyena/auto": "#123456"})
    write_run(workdir / "runs/first", points, rows, report=report)

    def text(*arguments, status=0):
        assert main(["report", *arguments, "-o", "out"]) == status
        return status or (workdir / "out/tables.md").read_text("utf-8")

    return text


@pytest.mark.parametrize("source", ["runs/first", "runs"])
def test_a_report_follows_the_experiment_in_its_settings_and_order(widths, workdir, source):
    text = widths(source)
    assert text.startswith("# Mine\n")
    assert "| hidden_dim | mamba/auto | hyena/auto |" in text.partition("## Tokens per second")[2]
    assert "background: #123456" in (workdir / "out/index.html").read_text("utf-8")


def test_flags_go_before_the_experiment(widths):
    text = widths("runs/first", "--x", "seq_len", "--metric", "mine", "--title", "Other")
    assert text.startswith("# Other\n") and "Tokens per second" not in text
    assert "| 16 | 2.5 | 2.5 |" in text.partition("## mine")[2]


def test_a_finished_run_is_drawn_at_another_size_and_in_other_colours(widths, workdir, monkeypatch):
    monkeypatch.setattr("sweep.results.report.writing.draw", draw)
    widths("runs/first", "--size", "6x3", "--colors", "mamba/auto=#654321")
    page = (workdir / "out/index.html").read_text("utf-8")
    assert "background: #654321" in page and "background: #123456" in page
    assert b"/MediaBox [ 0 0 432 216 ]" in (workdir / "out/time.pdf").read_bytes()


def test_a_report_without_a_figure_says_so(workdir, caplog):
    write_run(workdir / "run", [point()], [row(point(), None, status="timeout")])
    assert main(["report", "run"]) == 0
    assert "the report has no figure" in caplog.text


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--x=hiden_dim", "Did you mean hidden_dim?"),
        ("--x=dtype", "no point has a numeric parameter 'dtype'"),
        ("--size=3", "is not a width and a height"),
        ("--colors=red", "expected SERIES=COLOUR"),
        ("--colors=hyena/aut=red", "Did you mean hyena/auto?"),
        ("--colors=hyena/auto=reed", "expected a colour"),
        ("--metric=status", "no numeric column 'status'"),
        ("--metric=predicted_ms", "predicted_ms is not measured"),
    ],
)
def test_a_bad_flag_names_its_fault(widths, capsys, flag, message):
    widths("runs/first", flag, status=2)
    assert message in capsys.readouterr().err


def write_module_run(folder, axis, values):
    """The axis is worked out from the length."""
    rows = []
    for size, value in zip((16, 32), values, strict=True):
        one = point("mine", size, workload="module")
        own = {"params": one.params | {axis: value}, "axis_names": [axis], "formulas": {axis: ""}}
        rows.append(row(replace(one, module={}, **own), mem_gb=None))
    write_jsonl(folder / "rows.jsonl", rows)


@pytest.mark.parametrize("axis", ["rank", "num_heads"])
def test_a_numeric_axis_of_a_module_can_be_the_y_axis(workdir, axis):
    write_module_run(workdir, axis, (2, 8))
    assert main(["report", "rows.jsonl", "--metric", axis]) == 0
    with (workdir / f"report/{axis}.csv").open(encoding="utf-8") as file:
        assert [line[axis] for line in csv.DictReader(file)] == ["2", "8"]
    text = (workdir / "report/tables.md").read_text("utf-8")
    assert "| 32 | 8 |" in text.partition(f"## {axis}")[2] and "head size" not in text
    assert f"{axis} ({axis})" not in text


def test_an_axis_that_is_named_like_a_measurement_is_not_drawn_as_one(workdir):
    write_module_run(workdir, "state_gb", (2, 8))
    assert main(["report", "rows.jsonl", "--metric", "state_gb"]) == 0
    assert not (workdir / "report/state.csv").exists()


def test_someone_elses_page_is_not_replaced(sweep):
    page = sweep.write("report/index.html", "mine")
    assert "not a report of sweep's" in sweep("report", PUBLISHED, status=2).stderr
    assert page.read_text() == "mine"


@pytest.mark.parametrize(
    ("conditions", "count"),
    [
        (["dtype=BFloat16"], 9),
        (["seq_len=1K"], 6),
        (["seq_len=1k..4K"], 12),
        (["seq_len=[16, 2**10]", "series=a"], 4),
        (["series=a,b"], 6),
        (["series=b,a"], 12),
        (["causal=true", "ms=0.5..1"], 18),
    ],
)
def test_where_reads_values_as_an_experiment_does(conditions, count):
    assert len(select(table(ROWS), conditions)) == count


def test_where_tells_of_a_listed_value_that_no_row_has(caplog):
    assert len(select(table(ROWS), ["series=a,c"])) == 6
    assert caplog.messages == ["--where series=c: no row matches. series has: a, a,b, b"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("dtype", "expected KEY=VALUE"),
        ("dtyp=bf16", "Did you mean dtype"),
        ("seq_len=long", "'long' is not a number"),
        ("series=c", "no row matches. series has: a, a,b, b"),
        ("kernels=fft", "only columns of text"),
    ],
)
def test_a_bad_where_names_its_fault(condition, message):
    with pytest.raises(InputError, match=message):
        select(table(ROWS), [condition])


@pytest.mark.parametrize("file", ["run/results.parquet", "copy.parquet"])
def test_a_parquet_file_alone_keeps_the_order_of_the_series(workdir, file):
    points = [point("mamba/auto"), point("hyena/auto")]
    write_run(workdir / "run", points, [row(one, None, status="oom") for one in points])
    assert main(["collate", "run"]) == 0
    assert main(["collate", "run/results.parquet", "-o", "copy.parquet"]) == 0
    assert main(["report", file]) == 0
    text = (workdir / "report/tables.md").read_text("utf-8")
    assert text.index("| mamba/auto") < text.index("| hyena/auto")
