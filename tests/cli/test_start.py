import os
import signal

import pyarrow.parquet as pq
import pytest

import sweep as package
from support.probing import await_waiting, builds, by_act, is_gone, probe_experiment
from sweep.core.row import COLUMNS


def test_the_main_job_gives_105_rows_on_a_cpu(sweep):
    done = sweep("+experiment=reach_hidden8", timeout=900)

    [run] = (sweep.cwd / "runs/reach_hidden8").iterdir()
    rows = sweep.results(run)
    assert len({row["point_id"] for row in rows}) == len(rows) == len(sweep.lines(run)) == 105
    assert {row["status"] for row in rows} <= {"ok", "skipped", "timeout"}
    for row in rows:
        if row["seq_len"] <= 4096:
            assert row["status"] == "ok"
            assert row["ms"] > 0 and row["mem_gb"] > 0 and 0 < row["rel_err"] < 2e-2
        if row["status"] == "skipped":
            assert row["ms"] is None and row["predicted_ms"] > 0 and "predicted" in row["detail"]
    assert all(
        r["status"] == "skipped" for r in rows if r["mixer"] == "attention" and r["seq_len"] > 2**20
    )
    assert {row["backend"] for row in rows} == {"torch_fft", "sdpa", "torch"}

    assert "[105/105]" in done.stdout
    assert done.stdout.partition("Run: ")[0].count("\n") < 20
    assert done.stdout.rstrip().endswith(str(run / "results.parquet"))
    assert (run / "report/index.html").is_file()
    table = pq.read_table(run / "results.parquet")
    assert set(COLUMNS) < set(table.column_names)
    assert package.load(run).equals(table)


def test_what_is_not_installed_is_unavailable_and_is_looked_at_again(sweep):
    sweep.write("broken/flash_attn/__init__.py", "raise ImportError('half installed')")
    sweep.env["PYTHONPATH"] = os.pathsep.join(
        [str(sweep.cwd / "broken"), sweep.env.get("PYTHONPATH", "")]
    )
    for attempt in (1, 2):
        out = sweep("+experiment=flash_hidden512", "max_seq_len=16", "output=run").stdout
        assert "half installed" in out and "pip install" not in out  # It would not run on a CPU.
        rows = {row["series"]: row for row in sweep.results("run")}
        assert {name: (row["status"], row["attempt"]) for name, row in rows.items()} == {
            "hyena/auto": ("ok", 1),
            "attention/sdpa": ("ok", 1),
            "attention/flex": ("unsupported", 1),
            "attention/fa4": ("unavailable", attempt),
            "mamba/auto": ("ok", 1),
        }
    assert "half installed" in rows["attention/fa4"]["detail"]


def test_the_same_output_measures_only_what_is_missing(sweep):
    arguments = probe_experiment(sweep, "pass", "slow")
    sweep(*arguments, "measure.budget_s=0.8")
    before = sweep.lines("run")
    assert by_act(before) == {"pass": "ok", "slow": "timeout"}

    assert "Nothing to measure" in sweep(*arguments, "measure.budget_s=0.8").stdout
    assert sweep.lines("run") == before

    file = sweep.cwd / "sweeps/probe.yaml"
    file.write_text(file.read_text().replace("probe:", "renamed:"))
    sweep(*arguments, "measure.budget_s=3", "params.act=pass,slow,also_pass")
    rows = sweep.results("run")
    assert {row["series"] for row in rows} == {"renamed"}
    assert by_act(rows, "attempt") == {"pass": 1, "slow": 2, "also_pass": 1}
    assert set(by_act(rows).values()) == {"ok"}
    assert sweep.lines("run")[:2] == before

    refusal = sweep(*arguments, "measure.repeats=2", status=2).stderr
    assert "measure.repeats was 1 and is now 2" in refusal
    sweep.write("probes.py", "# edited")
    assert "the code has changed (probes.py)" in sweep(*arguments, status=2).stderr
    assert sweep.results("run") == rows


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_finished_rows_and_leaves_no_process(sweep, by):
    command = sweep.start(*probe_experiment(sweep, "pass", "wait"))
    processes = await_waiting(sweep)
    os.killpg(command.pid, by)
    _, err = command.communicate()

    assert command.returncode == 130
    assert "sweep resume" in err and "Traceback" not in err
    assert all(map(is_gone, processes))
    assert by_act(sweep.results("run")) == {"pass": "ok", "wait": "pending"}


def test_a_second_command_leaves_out_what_a_live_worker_owns(sweep):
    arguments = probe_experiment(sweep, "wait")
    first = sweep.start(*arguments)
    await_waiting(sweep)
    second = sweep.start(*arguments, "params.act=wait,pass")
    assert any("own 1 point" in line for line in second.stdout)
    (sweep.cwd / "go").touch()
    second.communicate()
    first.communicate()

    assert (first.returncode, second.returncode) == (0, 0)
    assert sorted(row["act"] for row in sweep.lines("run")) == ["pass", "wait"]
    assert list(dict.fromkeys(act for act, _ in builds(sweep))) == ["wait", "pass"]


def test_a_failed_gate_is_listed_and_exits_1(sweep):
    gates = "gates={fast:{column:ms,max:1e-9},slow:{column:ms,min:1e-9}}"
    out = sweep(*probe_experiment(sweep, "pass"), gates, status=1).stdout
    assert "Gate fast failed" in out and "Gate slow passed" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["+experiment=reach_hidden8", "params.hiden_dim=8"], "Did you mean hidden_dim?"),
        (["+experiment=reach_hidden8", "output=notes"], "holds other files"),
        (["+experiment=reach_hidden8", "output=notes/a.txt/run"], "is a file"),
        (["+experiment=reach_hidden8", "cluster.device=h100"], "has no GPU"),
        (["max_seq_len=4"], "Name an experiment"),
        (["staus"], "Did you mean status?"),
        (["status", "notes"], "not a run folder"),
        (["resume", "notes", "--retry", "eror"], "Did you mean error?"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_writes_nothing(sweep, arguments, message):
    sweep.write("notes/a.txt", "mine")
    err = sweep(*arguments, status=2).stderr
    assert message in err and len(err.splitlines()) == 1
    assert sorted(path.name for path in sweep.cwd.rglob("*")) == ["a.txt", "notes"]
