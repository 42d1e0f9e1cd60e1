import csv
import errno
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from support.rows import PUBLISHED, point, row, write_run
from sweep.cli.main import main
from sweep.results.collate import load

POINTS = [point(resolution=16), point(resolution=32)]


def test_a_run_gets_its_results_while_a_line_is_being_written(sweep):
    run = write_run(sweep.cwd / "my run", POINTS, [row(POINTS[0])])
    with (run.rows / "worker.jsonl").open("a") as file:
        file.write('{"schema": 1, "run')
    done = sweep("collate", "my run")
    assert "2 rows (1 ok, 1 pending)" in done.stdout and "worker.jsonl:2" in done.stderr
    assert [found["status"] for found in sweep.results("my run")] == ["ok", "pending"]


def test_the_default_output_of_other_sources_replaces_nothing(sweep):
    mine = sweep.write("collated.parquet", "mine")
    sweep("collate", PUBLISHED, PUBLISHED)
    assert mine.read_text() == "mine"
    assert len(pq.read_table(sweep.cwd / "collated-2.parquet")) == 15


def test_a_csv_has_json_for_lists_and_no_formulas(sweep):
    rows = [row(POINTS[0], detail='=1+1,"é"\nmore', kernels=["a", "b"], cosine=-0.5)]
    write_run(sweep.cwd / "run", POINTS[:1], rows)
    sweep("collate", "run", "-o", "out/all.csv")
    with (sweep.cwd / "out/all.csv").open(encoding="utf-8", newline="") as file:
        (line,) = csv.DictReader(file)
    assert line["detail"] == '\'=1+1,"é"\nmore'
    assert (line["cosine"], line["mse"], line["causal"]) == ("-0.5", "", "true")
    assert json.loads(line["kernels"]) == ["a", "b"]
    assert json.loads(line["versions"]) == rows[0]["versions"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "absent: no such file or folder"),
        (["~runs/first"], "~runs/first: no such file or folder"),
        (["run", "-o", "run/rows/worker.jsonl"], "a run's own records"),
        (["run", "-o", "all.txt"], "must end in .parquet, .csv or .jsonl"),
        (["run", "--where", "seq_len=16", "-o", "run/results.parquet"], "holds that run's rows"),
        ([PUBLISHED, "-o", "run/results.parquet"], "holds that run's rows"),
    ],
)
def test_bad_arguments_exit_2_and_write_nothing(workdir, capsys, arguments, message):
    write_run(workdir / "run", POINTS, [row(POINTS[0])])

    def files():
        return {path: path.read_bytes() for path in workdir.rglob("*") if path.is_file()}

    before = files()
    assert main(["collate", *map(str, arguments)]) == 2
    assert message in capsys.readouterr().err
    assert files() == before


def test_one_jsonl_file_has_what_the_peers_script_reads_and_loses_nothing(workdir, capsys):
    points = [*POINTS, point("mine", workload="module", taps=3), point(data_dim=2)]
    rows = [row(one, warnings=[{"kind": "a", "message": "é"}]) for one in points[1:]]
    write_run(workdir / "run", points, rows)
    assert main(["collate", "run", str(PUBLISHED), "-o", "all.jsonl"]) == 0
    assert load("all.jsonl").equals(load("run", PUBLISHED))
    assert "--where" in capsys.readouterr().err

    assert main(["collate", "run", "--where", "data_dim=1", "-o", "rows.jsonl"]) == 0
    assert not capsys.readouterr().err
    lines = list(map(json.loads, Path("rows.jsonl").read_text().splitlines()))
    assert [(one["mixer"], one["seq_len"], one["status"]) for one in lines] == [
        ("hyena", 16, "pending"),
        ("hyena", 32, "ok"),
        (None, 16, "ok"),
    ]
    assert [one.get("detail", "") for one in lines] == [""] * 3


@pytest.mark.parametrize("name", ["all.parquet", "all.csv", "all.jsonl"])
@pytest.mark.parametrize("first_try", [[], [row(POINTS[1], None, status="oom")]])
def test_a_file_is_kept_if_its_successor_lacks_some_of_its_rows(workdir, caplog, name, first_try):
    write_run(workdir / "early", POINTS, [row(POINTS[0]), *first_try])
    write_run(workdir / "late", POINTS, [row(POINTS[0]), row(POINTS[1], attempt=2)])
    assert [main(["collate", source, "-o", name]) for source in ("early", "late")] == [0, 0]
    assert not list(workdir.glob("*.bak"))
    whole = Path(name).read_bytes()
    assert main(["collate", "early", "-o", name]) == 0
    assert Path(f"{name}.1.bak").read_bytes() == whole and f"{name}.1.bak" in caplog.text


@pytest.mark.parametrize("command", ["collate", "report"])
def test_a_read_only_run_is_refused_with_the_advice_to_write_elsewhere(
    workdir, capsys, monkeypatch, command
):
    def refuse(path, **_):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    write_run(workdir / "run", POINTS, [])
    monkeypatch.setattr(Path, "mkdir", refuse)
    assert main([command, "run"]) == 2
    assert "(Read-only file system). Name another place with -o" in capsys.readouterr().err
