"""When jobs/batch.sh requeues, for the cases that would take a real Slurm minutes to show."""

import os
import subprocess

import pytest

from sweep.core.resources import bundled

RUNNING = "JobId=9 JobState=RUNNING Reason=None PreemptTime=None Partition=main"
TIMED_OUT = "JobId=9 JobState=COMPLETING Reason=TimeLimit PreemptTime=None Partition=main"
CANCELLED = "JobId=9 JobState=COMPLETING Reason=None PreemptTime=None Partition=main"
PREEMPTED = "JobId=9 JobState=COMPLETING Reason=None PreemptTime=2026-01-01T00:00:00 Partition=main"
NO_ANSWER = ""

SCRIPT = """
squeue() { echo NONE; }
scontrol() {
  if [ "$1" = requeue ]; then echo "$2" >>requeued; "$REQUEUE"; else echo "$RECORD"; fi
}
source "$1" .
step=(bash -c "$2")
run_shards .
"""


@pytest.fixture
def start(tmp_path):
    """One start of the last task of an array. Returns every requeue so far, and the faults."""

    def run(step, record=RUNNING, requeue="true"):
        job = {"SLURM_JOB_ID": "9", "SLURM_ARRAY_JOB_ID": "9", "SLURM_ARRAY_TASK_ID": "3"}
        subprocess.run(
            ["bash", "-c", SCRIPT, "job", bundled("jobs") / "batch.sh", step],
            env={"PATH": os.environ["PATH"], "RECORD": record, "REQUEUE": requeue, **job},
            cwd=tmp_path,
        )
        requeues, faults = (
            "".join(path.read_text() for path in tmp_path.glob(name))
            for name in ("requeued", "*.fault")
        )
        return requeues.split(), faults

    return run


@pytest.mark.parametrize("record", [RUNNING, TIMED_OUT, PREEMPTED, NO_ANSWER])
def test_a_task_that_was_cut_off_requeues_itself_and_not_its_array(start, record):
    assert start("exit 75", record) == (["9_3"], "")


@pytest.mark.parametrize(("step", "record"), [("exit 0", RUNNING), ("exit 75", CANCELLED)])
def test_a_finished_or_cancelled_job_is_not_requeued(start, step, record):
    assert start(step, record) == ([], "")


def test_cancelling_the_run_beats_a_preemption(start, tmp_path):
    (tmp_path / "cancelled").touch()
    assert start("exit 75", PREEMPTED) == ([], "")


def test_a_job_that_gains_no_row_is_not_requeued_for_ever(start):
    for step in ("exit 75", "exit 75", "echo row >>a.jsonl; exit 75", "exit 75", "exit 75"):
        assert start(step)[1] == ""
    requeues, fault = start("exit 75")
    assert len(requeues) == 5
    assert "3 starts in a row gave no row" in fault


def test_a_site_that_forbids_requeues_is_named(start):
    assert "Slurm refused to requeue it" in start("exit 75", requeue="false")[1]


def test_the_login_nodes_compiler_settings_do_not_reach_a_container():
    """As a conda environment with compilers sets them on an x86 login node."""
    host = {
        "CXXFLAGS": "-march=nocona",
        "LDFLAGS": "-L/conda/lib",
        "NVCC_PREPEND_FLAGS": "-ccbin=/conda/bin/x86_64-conda-linux-gnu-c++",
        "UV_CACHE_DIR": "/scratch/uv",
    }
    printed = subprocess.check_output(
        ["bash", bundled("jobs") / "without_host_paths.sh", "env"],
        env={"PATH": os.environ["PATH"], "https_proxy": "kept", **host},
        text=True,
    )
    names = {line.partition("=")[0] for line in printed.splitlines()}
    assert names & {*host, "https_proxy"} == {"https_proxy"}


def test_the_last_job_names_an_image_folder_that_its_node_cannot_see(tmp_path):
    script = 'scontrol() { :; }; source "$1" .; finish_run /absent/a.sqsh /absent/a.build'
    subprocess.run(
        ["bash", "-c", script, "-", bundled("jobs") / "batch.sh"],
        env={"PATH": os.environ["PATH"], "SLURM_JOB_ID": "9"},
        cwd=tmp_path,
    )
    assert "cannot see /absent. Set cluster.image_dir" in (tmp_path / "9.fault").read_text()


def test_a_task_that_never_started_is_a_fault_though_srun_exits_0(start):
    said = "srun: error: task 0 launch failed: Slurmd could not connect IO"
    assert start(f"echo '{said}' >&2")[1].endswith(f"{said}\n")


def test_a_failure_leaves_its_last_output(start):
    requeues, fault = start("echo 'No module named torch' >&2; exit 1")
    assert requeues == []
    assert fault.endswith("No module named torch\n")
