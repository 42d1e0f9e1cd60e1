"""A run that the released code left unfinished is carried on by a later command."""

import json

import pytest

from support import releases
from support.probing import await_waiting, by_act, is_gone, probe_experiment
from support.slurm_login import HASTY_PYTHON

ONE_CPU_JOB = ["cluster=slurm", "cluster.device=cpu", "cluster.max_jobs=1"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    releases.check_out_release(folder)
    return folder


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """The released code can read no record that this code writes."""
    folder = tmp_path_factory.mktemp("later")
    releases.copy_with_additions(folder)
    return folder


def test_on_this_machine(released, later, sweep):
    old, new = (releases.from_checkout(sweep, folder) for folder in (released, later))
    arguments = probe_experiment(sweep, "pass", "wait")
    carry_on(old, new, arguments)

    assert "the code has changed" in new(*arguments, status=2).stderr
    refusal = new("resume", "run", "--added-later", status=2).stderr
    assert "another version" in refusal and "unrecognized arguments: --added-later" in refusal


def test_through_slurm(released, later, login):
    old, new = (releases.from_checkout(login, folder) for folder in (released, later))
    python = f"cluster.python={login.program('hasty', HASTY_PYTHON)}"
    carry_on(old, new, [*probe_experiment(login, "pass", "wait"), *ONE_CPU_JOB, python])

    assert all(row["job_id"] for row in login.lines("run"))


@pytest.mark.slow
def test_with_a_real_canary_and_last_job_and_a_rerun_in_todays_code(released, login):
    old = releases.from_checkout(login, released)
    carry_on(old, login, [*probe_experiment(login, "pass", "wait"), *ONE_CPU_JOB])

    assert "index.html" in (login.run / "logs/launch-2-collate.log").read_text()
    then = login.lines("run")[0]
    now = json.loads(login("rerun", "run", then["point_id"], "--current").stdout)
    assert now["status"] == "ok" and now["code_hash"] != then["code_hash"]


def carry_on(old, new, arguments):
    """Takes over while the released worker is at its second point."""
    started = old.start(*arguments)
    processes = await_waiting(old)
    status = new.json("status", "run")
    assert (status["counts"]["ok"], status["counts"]["pending"], status["unowned"]) == (1, 1, 0)
    assert ("measure", "RUNNING") in [(job["role"], job["state"]) for job in status["jobs"]]

    assert "Ended" in new("cancel", "run").stdout
    started.communicate()
    assert all(map(is_gone, processes))
    assert by_act(new.results("run")) == {"pass": "ok", "wait": "pending"}
    status = new.json("status", "run")
    assert (status["jobs"], status["unowned"], status["faults"]) == ([], 1, [])

    plan = plan_of(new)
    (new.cwd / "go").touch()
    new("resume", "run", "--wait")
    rows = new.lines("run")
    assert [(row["act"], row["status"]) for row in rows] == [("pass", "ok"), ("wait", "ok")]

    again = json.loads(new("rerun", "run", rows[0]["point_id"]).stdout)
    assert again["status"] == "ok"
    assert {row["code_hash"] for row in [*rows, again]} == {plan["code_hash"]}
    assert (plan_of(new), new.lines("run")) == (plan, rows)

    assert "2 rows (2 ok)" in new("collate", "run").stdout
    new("report", "run", "-o", "report")
    assert "probe" in (new.cwd / "report/index.html").read_text()


def plan_of(sweep):
    return json.loads((sweep.cwd / "run/plan.json").read_text())
