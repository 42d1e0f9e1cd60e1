"""`status` on a folder of runs."""

import json
import re

import pytest

from support.rows import point, row, write_run
from sweep.cli.main import main
from sweep.core.launch import Launch, Shard
from sweep.core.plan import Measure
from sweep.launch.launcher import Job

POINTS = [point("hyena/auto", 16), point("hyena/auto", 32)]


@pytest.fixture
def runs(workdir):
    """`late` lacks a row, and `demo/old` is the older."""
    later = row(POINTS[0], started_at="2026-03-15T12:00:00+00:00")
    reused = row(POINTS[1], started_at="2020-01-15T12:00:00+00:00", reused_from="other")
    done = [row(POINTS[0], started_at="2026-02-15T12:00:00+00:00"), reused]
    write_run(workdir / "runs/demo/old", POINTS, done, tag="first\ntry")
    late = write_run(workdir / "runs/a_late", POINTS, [later])
    late.write_launch(Launch(1, "local", Measure(10), [Shard({p.id: 1 for p in POINTS}, 1.0)]))
    write_run(late.root / "reruns/one", POINTS[:1], [later])
    return workdir / "runs"


def test_each_run_has_a_line_from_the_oldest_on_and_nothing_is_written(runs, capsys):
    before = set(runs.rglob("*"))
    assert main(["status", "runs"]) == 0
    _, old, late = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"demo/old +first try +2026-02-1\d \d\d:\d\d +2 ok", old)
    assert re.fullmatch(r"a_late \(demo\) +2026-03-1\d \d\d:\d\d +stopped: 1 ok, 1 pending", late)
    assert set(runs.rglob("*")) == before


def test_json_has_for_each_run_what_that_run_alone_gives(runs, capsys):
    assert main(["status", "runs", "--json"]) == 0
    together = capsys.readouterr().out
    assert [main(["status", str(runs / name), "--json"]) for name in ("demo/old", "a_late")] == [
        0,
        0,
    ]
    assert together == capsys.readouterr().out


def test_a_damaged_run_is_named_and_hides_no_other(runs, capsys):
    (runs / "a_late/plan.json").write_text("{")
    assert main(["status", "runs", "--json"]) == 1
    out, err = capsys.readouterr()
    assert json.loads(out)["run"] == str(runs / "demo/old")
    assert "a_late/plan.json: damaged" in err


def test_watch_prints_each_change_until_no_run_has_a_job(runs, monkeypatch, capsys):
    states = ["PENDING", "RUNNING", "RUNNING"]
    asked = []

    def live_jobs(run, plan):
        asked.append(run.root.name)
        is_live = run.root.name == "a_late" and states
        return [Job("7", "measure", 1, [0], states.pop(0))] if is_live else []

    monkeypatch.setattr("sweep.control.status.live_jobs", live_jobs)
    monkeypatch.setattr("sweep.cli.status.WATCH_PAUSE_S", (0, 0))
    assert main(["status", "runs", "--watch"]) == 0
    assert re.findall(r"(\w+): 1 ok", capsys.readouterr().out) == ["queued", "running", "stopped"]
    assert asked.count("old") == 1
