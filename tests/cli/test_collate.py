import csv
import json

import pyarrow.parquet as pq
import pytest

from support.rows import PUBLISHED, point, row, write_run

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
        (["run", "-o", "run/rows/worker.jsonl"], "must end in .parquet or .csv"),
        ([PUBLISHED, "-o", "run/results.parquet"], "holds that run's rows"),
    ],
)
def test_bad_arguments_exit_2_and_write_nothing(sweep, arguments, message):
    write_run(sweep.cwd / "run", POINTS, [row(POINTS[0])])

    def files():
        return {path: path.read_bytes() for path in sweep.cwd.rglob("*") if path.is_file()}

    before = files()
    assert message in sweep("collate", *arguments, status=2).stderr
    assert files() == before
