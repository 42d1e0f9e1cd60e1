"""Whatever a point does, it becomes one row. These drive the real command."""

import signal
import time

import pytest

from support.command import wait_until
from support.probing import await_waiting, builds, by_act, is_gone, probe_experiment


def test_every_kind_of_failure_becomes_a_row_and_the_next_point_gets_a_clean_process(sweep):
    acts = ("raise", "exhaust", "hang", "kill", "crash_once", "pass", "also_pass")
    done = sweep(*probe_experiment(sweep, *acts), "measure.budget_s=3", status=1)

    rows = sweep.results("run")
    assert len(sweep.lines("run")) == len(acts)
    assert [by_act(rows)[act] for act in acts] == [
        "error",
        "oom",
        "timeout",
        "error",
        "ok",
        "ok",
        "ok",
    ]
    assert by_act(rows, "detail")["raise"] == "ValueError: a fault in the layer"
    assert "SIGKILL" in by_act(rows, "detail")["kill"]
    assert all((row["ms"] is None) == (row["status"] != "ok") for row in rows)
    assert "a fault in the layer" in done.stdout
    [log] = (sweep.cwd / "run/logs").glob("*.log")
    assert 'probes.py", line' in log.read_text()

    pids = {act: list(dict.fromkeys(pid for a, pid in builds(sweep) if a == act)) for act in acts}
    assert [len(pids[act]) for act in acts] == [1, 1, 1, 2, 2, 1, 1]
    assert pids["pass"] == pids["also_pass"] == pids["crash_once"][1:]
    assert len({pid for _, pid in builds(sweep)}) == 7


def test_a_point_that_takes_its_worker_down_twice_is_an_error(sweep):
    command = sweep.start(*probe_experiment(sweep, "wait", "pass"))
    for _ in range(2):
        supervisor, child, sleeper = await_waiting(sweep)
        supervisor.kill()
        assert "got no row" in command.communicate()[1]
        assert command.returncode == 1
        wait_until(lambda: is_gone(child))  # noqa: B023
        sleeper.kill()
        assert sweep.lines("run") == []
        command = sweep.start("resume", "run")
    command.communicate()
    assert by_act(sweep.results("run")) == {"wait": "error", "pass": "ok"}


def test_the_time_limit_is_a_timeout_only_for_a_point_that_had_all_of_it(sweep):
    command = sweep.start(*probe_experiment(sweep, "pass", "wait"))
    await_waiting(sweep)[0].send_signal(signal.SIGUSR2)
    command.communicate()
    assert by_act(sweep.results("run")) == {"pass": "ok", "wait": "pending"}

    command = sweep.start("resume", "run")
    await_waiting(sweep)[0].send_signal(signal.SIGUSR2)
    command.communicate()
    assert by_act(sweep.results("run")) == {"pass": "ok", "wait": "timeout"}


def test_a_point_that_was_suspended_past_its_budget_is_measured_again(sweep):
    command = sweep.start(*probe_experiment(sweep, "wait"), "measure.budget_s=2")
    child = await_waiting(sweep)[1]
    child.suspend()
    (sweep.cwd / "go").touch()
    time.sleep(3)
    child.resume()
    command.communicate()
    [row] = sweep.lines("run")
    assert row["status"] == "ok" and row["setup_s"] < 3
    assert builds(sweep) == [("wait", str(child.pid))] * 2


def test_a_module_may_fork_and_its_global_settings_reach_no_other_series(sweep):
    sweep(*probe_experiment(sweep, "meddle"), "workloads.attention=sdpa", "params.hidden_dim=8")
    probe, attention = sweep.lines("run")
    assert (probe["status"], attention["status"]) == ("ok", "ok")
    assert probe["tokens_per_s"] == pytest.approx(4 / probe["ms"] * 1e3)
    assert attention["rel_err"] > 1e-4  # It ran in bf16, which autocast spares float64.


@pytest.mark.parametrize(("asked", "threads"), [("", 1), ("2", 2)])
def test_a_cpu_is_timed_on_one_thread_unless_more_are_asked_for(sweep, asked, threads):
    sweep.env |= {"OMP_NUM_THREADS": asked, "MKL_DYNAMIC": "false"}
    sweep(*probe_experiment(sweep, "pass"), "workloads.attention=sdpa", "params.hidden_dim=8")
    assert {row["cpu_threads"] for row in sweep.lines("run")} == {threads}
    assert f", {threads} thread" in (sweep.cwd / "run/report/tables.md").read_text("utf-8")


def test_repeats_are_measured_in_separate_processes(sweep):
    sweep(*probe_experiment(sweep, "pass"), "measure.repeats=2")
    assert len({pid for _, pid in builds(sweep)}) == 2
    assert len(sweep.lines("run")) == 1


def test_a_required_backend_that_does_not_load_stops_the_run_before_any_timing(sweep):
    arguments = (
        "+experiment=reach_hidden8",
        "max_seq_len=16",
        "require=native_cufft",
        "output=run",
    )
    assert "native_cufft does not load" in sweep(*arguments, status=1).stderr
    assert {row["status"] for row in sweep.results("run")} == {"pending"}
    assert "native_cufft does not load" in sweep("status", "run").stdout
