"""Whatever the scheduler does to a job, no row is lost and no point is measured twice."""

import json
import subprocess

import pytest

from support.command import wait_until
from support.slurm import unavailable


def preempt(login, job):
    node = login.slurm.field(job, "NodeList")
    login.slurm("sbatch", "-p", "urgent", "-w", node, "-c", 8, "-o", "/dev/null", "--wrap", "true")


def test_a_point_outlasts_any_number_of_requeues_and_preemptions(login):
    login(*login.probe("first", "wait1", "last", hasty=True))
    login.await_waiting()
    (job,) = login.slurm.jobs("measure")

    login.slurm("scontrol", "requeue", job)
    login.await_waiting()
    preempt(login, job)
    login.await_waiting()

    assert login.slurm.jobs("collate", states="PENDING")
    login.release("wait1")
    login.slurm.await_idle()
    assert login.outcomes() == [("first", "ok"), ("last", "ok"), ("wait1", "ok")]
    assert login.slurm.field(job, "Restarts") == "2"
    assert login.faults() == ""


def test_a_job_that_preemption_cancels_requeues_itself(login):
    login(*login.probe("first", "wait1", hasty=True), "cluster.partition=cancelling")
    login.await_waiting()
    (job,) = login.slurm.jobs("measure")

    preempt(login, job)
    login.await_waiting()

    assert login.slurm.jobs("collate", states="PENDING")
    login.slurm("scancel", job)  # The earlier preemption must not bring it back again.
    login.slurm.await_idle()
    assert login.slurm.field(job, "Restarts") == "1"
    assert login.outcomes() == [("first", "ok")]


def test_work_goes_on_after_the_time_limit_and_a_point_that_had_all_of_it_is_a_timeout(login):
    login(*login.probe("first", "wait1", hasty=True), "cluster.time=1")
    login.await_waiting()
    (job,) = login.slurm.jobs("measure")

    login.await_waiting()  # after the real limit, which the point shared with another
    assert login.outcomes() == [("first", "ok")]
    login.slurm("scancel", "--signal=USR2", job)  # what the timer sends, a minute sooner

    login.slurm.await_idle()
    assert login.outcomes() == [("first", "ok"), ("wait1", "timeout")]
    assert "DUE TO TIME LIMIT" not in (login.run / "logs/launch-1-measure-0.log").read_text()


def test_a_killed_worker_goes_on_and_a_point_that_kills_it_twice_is_an_error(login):
    login(*login.probe("first", "wait1", "last", hasty=True))

    login.await_waiting().parent().kill()  # the worker, which its job starts again
    (rows,) = (login.run / "rows").iterdir()
    with rows.open("a") as file:
        file.write('{"schema": 1, "point_id": "torn')
    worker, step, *_ = login.await_waiting().parents()
    worker.kill()
    step.kill()  # so the job is requeued

    login.slurm.await_idle()
    assert login.outcomes() == [("first", "ok"), ("last", "ok"), ("wait1", "error")]


def test_a_cancelled_job_stays_cancelled_and_resume_and_rerun_use_the_frozen_code(login):
    login(*login.probe("first", "wait1", hasty=True))
    child = login.await_waiting()
    assert not login.seen("first")["env"]["TRITON_CACHE_DIR"].startswith(str(login.cwd))

    login("cancel", "run")

    assert not child.is_running()
    assert login.slurm.jobs() == []
    assert [row["status"] for row in login.results("run")] == ["ok", "pending"]
    login.release("wait1")
    login.write("probes.py", "raise ImportError('an edit after the submission')")
    login("resume", "run")
    login.slurm.await_idle()
    assert login.outcomes() == [("first", "ok"), ("wait1", "ok")]

    again = json.loads(login("rerun", "run", login.lines("run")[0]["point_id"]).stdout)
    assert again["status"] == "ok"
    assert again["job_id"] not in {None, *(row["job_id"] for row in login.lines("run"))}
    assert len(login.lines("run")) == 2


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]).returncode != 0:
        unavailable("a small disk needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_stops_the_run_and_says_so(small_disk, login):
    login.run = small_disk / "run"
    login(*login.probe("wait1", "last", hasty=True), f"output={login.run}")
    login.await_waiting()
    with pytest.raises(OSError, match="No space left"):
        (small_disk / "ballast").write_bytes(bytes(9 * 2**20))

    login.release("wait1")

    wait_until(lambda: not login.slurm.jobs())
    assert "the disk is full" in login.faults(login.run)
    assert login.json("status", login.run)["counts"]["pending"] == 2
