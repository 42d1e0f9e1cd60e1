"""Whole runs that compile first."""

import os
import signal
import subprocess
import sys
from datetime import datetime

import pytest

from support.command import wait_until
from support.made_up_gpus import await_held_compilers, give_made_up_gpus, linked
from support.probing import is_gone
from support.slurm_login import NOT_YET
from sweep.core.run_folder import RunFolder
from sweep.worker.command import worker_arguments

ENDS_WITHOUT_A_GPU = """
import os, sweep.layers
def layer():
    return sweep.layers.Hyena(8, 1) if os.environ["CUDA_VISIBLE_DEVICES"] else os._exit(3)
"""


def hyena_experiment(sweep, *others, resolution=64):
    give_made_up_gpus(sweep)
    sweep.write(
        "sweeps/mine.yaml",
        f"""
        workloads: {{{", ".join(["hyena: auto", *others])}}}
        params: {{hidden_dim: 8, resolution: {resolution}}}
        measure: {{budget_s: 60}}
        output: run
        """,
    )
    return ["+experiment=mine"]


def test_all_is_compiled_once_before_any_worker_times_and_no_failure_loses_a_row(sweep):
    sweep.write("ends.py", ENDS_WITHOUT_A_GPU)
    arguments = hyena_experiment(sweep, "mamba: auto", "ends: {module: {_target_: ends.layer}}")
    (sweep.cwd / "hold").touch()
    command = sweep.start(*arguments, "params.mamba_headdim=8")
    await_held_compilers(sweep.cwd)
    wait_until(lambda: len(list(sweep.cwd.glob("opened-*"))) == 2)
    assert "Compiling kernels: " in sweep("status", "run").stdout
    (sweep.cwd / "hold").unlink()
    printed, complaints = command.communicate(timeout=300)
    assert command.returncode == 0, printed + complaints

    rows, binaries = sweep.lines("run"), sorted(path.name for path in sweep.cwd.glob("*/*.so"))
    assert [row["status"] for row in rows] == ["ok"] * 3
    first_point = min(datetime.fromisoformat(row["started_at"]) for row in rows)
    assert (sweep.cwd / "nvcc.log").stat().st_mtime < first_point.timestamp()
    assert sorted(name for _, name in linked(sweep.cwd)) == binaries != []
    summary = f"Compiled {len(binaries)} of {len(binaries) + 1} kernels. A point"
    assert printed.index("Compiling") < printed.index(summary) < printed.index("[1/3]")
    logs = "".join(log.read_text() for log in sweep.cwd.glob("run/logs/*"))
    assert logs.count("narrow.cu(1): error: broken") == 1
    assert "ends: kernels are left to their first use. The builder exited with status 3" in logs


@pytest.mark.slow
@pytest.mark.parametrize("how", ["ctrl_c", "cancel"])
def test_stopping_a_run_ends_its_compilers_and_leaves_no_litter(sweep, how):
    arguments = hyena_experiment(sweep)
    (sweep.cwd / "hold").touch()
    (scratch := sweep.cwd / "scratch").mkdir()
    sweep.env["TMPDIR"] = str(scratch)
    command = sweep.start(*arguments)
    compilers = await_held_compilers(sweep.cwd)
    assert list(scratch.rglob("tmpxft_*"))
    if how == "ctrl_c":
        os.killpg(command.pid, signal.SIGINT)
    else:
        sweep("cancel", "run")
    complaints = command.communicate(timeout=120)[1]
    assert command.returncode == {"ctrl_c": 130, "cancel": 1}[how]
    assert "sweep resume" in complaints and "Traceback" not in complaints
    wait_until(lambda: all(map(is_gone, compilers)), timeout=30)
    assert [row["status"] for row in sweep.results("run")] == ["pending"]
    assert not [*scratch.rglob("tmpxft_*"), *sweep.cwd.glob("kernels/*.so")]
    if how == "cancel":
        assert sweep.json("status", "run")["compiling"] is None
        (sweep.cwd / "hold").unlink()
        assert "Compiled" in sweep("resume", "run").stdout
        assert [row["status"] for row in sweep.results("run")] == ["ok"]


@pytest.mark.slow
def test_on_slurm_the_canary_compiles_for_all_jobs(login):
    arguments = hyena_experiment(login, resolution=[64, 128])
    printed = login(*arguments, "cluster=slurm", "cluster.max_jobs=2", "wait=true").stdout
    rows, binaries = login.results("run"), linked(login.cwd)
    assert len({row["job_id"] for row in rows if row["status"] == "ok"}) == 2
    assert {job.rpartition("-")[2] for job, _ in binaries} == {"canary"}
    kept = sorted(path.name for path in login.run.glob("state/kernels/*.so"))
    assert sorted(name for _, name in binaries) == kept
    assert f"Compiled {len(kept)} of {len(kept)} kernels." in printed


@pytest.mark.slow
def test_a_canary_that_is_still_compiling_at_its_time_limit_passes(login):
    login(*hyena_experiment(login), "cluster=slurm", NOT_YET)
    (login.cwd / "hold").touch()
    canary = [sys.executable, *worker_arguments(RunFolder(login.run), 1, None)]
    with subprocess.Popen(canary, cwd=login.cwd, env=login.env) as process:
        await_held_compilers(login.cwd)
        process.send_signal(signal.SIGUSR2)
    assert process.returncode == 0
    assert login.json("status", "run")["compiling"] is None


@pytest.mark.gpu
def test_a_run_compiles_nothing_once_it_has_begun_to_measure(sweep):
    sweep.env |= {"SWEEP_CACHE_DIR": str(sweep.cwd / "cache"), "SWEEP_PREBUILT_DIR": ""}
    sweep.env["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    yaml = "{workloads: {hyena: auto}, params: {hidden_dim: 8, resolution: [64, 64K]}}"
    sweep.write("sweeps/mine.yaml", yaml)
    printed = sweep("+experiment=mine", "output=run").stdout
    built = len(list(sweep.cwd.glob("cache/*.so")))
    assert f"Compiled {built} of {built} kernels." in printed
    assert {row["status"] for row in sweep.results("run")} == {"ok"}
