"""`status`, `cancel`, `resume` and `rerun` on this machine."""

import json

from support.probing import await_waiting, by_act, is_gone, probe_experiment


def test_a_cancelled_run_resumes_with_its_frozen_code(sweep):
    command = sweep.start(*probe_experiment(sweep, "pass", "wait"))
    for _ in range(2):  # Unlike two deaths, two interruptions do not make an error.
        processes = await_waiting(sweep)
        status = sweep.json("status", "run")
        assert (status["counts"]["ok"], status["counts"]["pending"], status["unowned"]) == (1, 1, 0)
        assert [job["state"] for job in status["jobs"]] == ["RUNNING"]

        sweep("cancel", "run")
        assert all(map(is_gone, processes))
        command.communicate()
        assert "sweep resume" in sweep("status", "run", "--watch").stdout
        sweep.write("probes.py", "raise ImportError('edited')")
        command = sweep.start("resume", "run")
    (sweep.cwd / "go").touch()
    command.communicate()

    assert command.returncode == 0
    assert [(row["act"], row["status"]) for row in sweep.lines("run")] == [
        ("pass", "ok"),
        ("wait", "ok"),
    ]


def test_retry_and_rerun_measure_again_and_only_retry_replaces(sweep):
    sweep(*probe_experiment(sweep, "raise"), status=1)
    sweep("resume", "run", "--retry", "oom,error", status=1)
    [row] = sweep.results("run")
    assert row["attempt"] == 2

    source = (sweep.cwd / "probes.py").read_text()
    sweep.write("probes.py", source.replace('raise ValueError("a fault in the layer")', "pass"))
    frozen = json.loads(sweep("rerun", "run", row["point_id"], status=1).stdout)
    done = sweep("rerun", "run", row["point_id"][:6], "--current", "--trace")
    current = json.loads(done.stdout)

    assert (frozen["status"], frozen["code_hash"]) == ("error", row["code_hash"])
    assert current["status"] == "ok" and current["code_hash"] != row["code_hash"]
    [trace] = (sweep.cwd / "run/reruns").glob("*/logs/*.trace.json")
    assert str(trace) in done.stderr and json.loads(trace.read_text())["traceEvents"]
    sweep("collate", "run")
    assert by_act(sweep.results("run"), "attempt") == {"raise": 2}

    assert "no point has the id 'zz'" in sweep("rerun", "run", "zz", status=2).stderr
    sweep.write("run/code/probes.py", "# edited")
    assert "frozen code was edited" in sweep("resume", "run", status=2).stderr
