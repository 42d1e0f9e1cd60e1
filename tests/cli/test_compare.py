import json
import shutil
from pathlib import Path

import pytest

from support.rows import PUBLISHED, nights, point, row, write_jsonl, write_run
from sweep.cli.main import main

RELEASED = Path(__file__).parents[1] / "released/0.1/run"


def write(sweep, name, times, **columns):
    rows = [row(point(resolution=size), ms, **columns) for size, ms in times.items()]
    return write_jsonl(sweep.cwd / name, rows)


def test_json_lists_each_point_with_its_parameters_ratio_and_verdict(sweep):
    a = write(sweep, "a.jsonl", {16: 2, 32: 2, 64: 2})
    b = write(sweep, "b.jsonl", {16: 1, 32: 3})
    assert [(p["seq_len"], p["ratio"], p["verdict"]) for p in sweep.json("compare", a, b)] == [
        (16, 0.5, "faster"),
        (32, 1.5, "slower"),
        (64, None, "not comparable"),
    ]


def test_a_slower_host_is_named_and_is_no_regression(workdir, capsys):
    for name, ms, probe in (("a.jsonl", 1.0, 0.02), ("b.jsonl", 1.5, 0.03)):
        write_jsonl(workdir / name, [row(point(), ms, host_probe_ms=probe)])
    assert main(["compare", "a.jsonl", "b.jsonl", "--fail-on-slower"]) == 0
    assert "At the median point, B's host was 1.50 times as slow" in capsys.readouterr().out
    main(["compare", "a.jsonl", "b.jsonl", "--json"])
    [found] = json.loads(capsys.readouterr().out)
    assert (found["ratio"], found["host_ratio"]) == pytest.approx((1.5, 1.5))


def test_the_table_says_what_else_changed_and_where_intervals_lack(sweep):
    ours = write_jsonl(sweep.cwd / "b.jsonl", [row(point(data_dim=3, hidden_dim=512), 0.5)])
    text = sweep("compare", PUBLISHED, ours, "--where", "workload=hyena").stdout
    assert "faster (no interval in A)" in text
    assert "device, from NVIDIA GB200 to NVIDIA H100" in text


@pytest.mark.parametrize(
    ("times", "columns", "options", "status"),
    [
        ({16: 1.2}, {}, [], 1),
        ({16: 1.2}, {}, ["--threshold", "25"], 0),
        ({16: None}, {"status": "oom"}, [], 1),
        ({32: 1.0}, {}, [], 1),
    ],
)
def test_fail_on_slower_is_a_regression_check(sweep, times, columns, options, status):
    a, b = write(sweep, "a.jsonl", {16: 1}), write(sweep, "b.jsonl", times, **columns)
    sweep("compare", a, b, "--fail-on-slower", *options, status=status)


def test_two_named_series_of_one_source_are_paired(sweep):
    found = sweep.json("compare", PUBLISHED, PUBLISHED, "--series", "attention/sdpa", "hyena/auto")
    assert [one["verdict"] for one in found] == ["slower", "slower", "faster"]
    assert found[-1]["ratio"] == pytest.approx(70.8518 / 96.8056, rel=1e-5)


def test_an_unknown_series_is_named(sweep):
    done = sweep("compare", PUBLISHED, PUBLISHED, "--series", "hyena", "mamba/auto", status=2)
    assert "Did you mean hyena/auto?" in done.stderr


def test_a_layer_that_mixes_no_tokens_is_not_just_called_faster(workdir, capsys):
    warnings = [{"kind": "no_mixing", "message": "m"}]
    rows = [row(point()), row(point("mine", workload="module"), 0.1, warnings=warnings)]
    write_jsonl(workdir / "a.jsonl", rows)
    assert main(["compare", "a.jsonl", "a.jsonl", "--series", "hyena/auto", "mine"]) == 0
    assert "mine mixes no tokens. If that is not meant" in capsys.readouterr().out


def write_history(folder, *times):
    for one in nights(*times):
        write_run(folder / one["run_name"], [point()], [one], run_id=one["run_id"])


def test_a_run_is_gated_against_the_earlier_ones_in_its_folder(workdir, capsys):
    write_history(workdir / "runs", 1.0, 1.02, (0.3, {"device": "B200"}), 0.98, 1.5, 1.5)
    assert main(["compare", "runs", "runs/night4", "--fail-on-slower"]) == 0
    capsys.readouterr()
    assert main(["compare", "runs", "runs/night5", "--fail-on-slower"]) == 1
    text = capsys.readouterr().out
    assert "A: 3 runs, from night1 (2026-03-01, 01abcde) to night4 (" in text
    assert "Left out of A: B itself; 1 later run; 1 run on B200." in text
    assert "id0" not in text
    main(["compare", "runs", "runs/night5", "--json"])
    [found] = json.loads(capsys.readouterr().out)
    assert (found["ratio"], found["sides"]["a"]["run_ids"]) == (1.5, ["id01", "id02", "id04"])
    main(["compare", "runs", "runs/night6"])
    assert "1 point had already changed within A" in capsys.readouterr().out


def test_the_first_run_of_a_folder_passes_and_is_told_that_it_met_itself(workdir, capsys):
    write_history(workdir / "runs", 1.0)
    assert main(["compare", "runs", "runs/night1", "--fail-on-slower"]) == 0
    assert "each row was set against itself" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("a", "b", "sides"),
    [
        ("old", "new", "A: old (2026-12-25).\nB: new (2026-12-25).\n"),
        ("x/run", "y/run", "A: run (2026-12-25) in x/run.\nB: run (2026-12-25) in y/run.\n"),
    ],
)
def test_two_copies_of_a_released_run_have_different_names(workdir, capsys, a, b, sides):
    for copy in (a, b):
        shutil.copytree(RELEASED, workdir / copy)
    assert main(["compare", a, b]) == 0
    assert f"{sides}A holds no other run than B" in capsys.readouterr().out


def test_copies_that_were_measured_apart_each_have_their_own_date(workdir, capsys):
    for folder, one in zip("ab", nights(1.0, 2.0), strict=True):
        write_run(workdir / folder, [point()], [one | {"run_id": "run", "run_name": "first"}])
    assert main(["compare", "a", "b"]) == 0
    text = capsys.readouterr().out
    assert "A: first (2026-03-01, 01abcde).\nB: first (2026-03-02, 02abcde).\n" in text
    assert "1 slower" in text and "against itself" not in text
