"""A job's task on the node, with small programs for its workers."""

import os
import signal
import sys
import time

import pytest

from support.pyxis import write_wheel
from sweep.core.errors import SweepError
from sweep.core.launch import Launch, Shard
from sweep.core.plan import Measure
from sweep.core.run_folder import RunFolder
from sweep.launch.slurm import step

NEVER = float("inf")


def worker(program):
    return step.Worker(["-c", program], os.environ)


@pytest.mark.parametrize(("limit_s", "early_s"), [(60, 8), (300, 30), (4 * 3600, 60)])
def test_workers_stop_earlier_before_a_longer_limit(limit_s, early_s):
    assert step.stopping_time(1000, 1000 + limit_s) == 1000 + limit_s - early_s


def test_each_gpu_of_a_job_gets_a_worker_a_shard_and_cores(tmp_path, monkeypatch):
    run = RunFolder(tmp_path)
    run.write_launch(Launch(1, "slurm", Measure(1.0), [Shard({}, 0.0)] * 5))
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6,7")
    monkeypatch.setattr(sys, "argv", ["step", str(tmp_path), "1", "--workers", "3"])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    program = "import os; open('{}', 'x').write(os.environ['CUDA_VISIBLE_DEVICES'])"
    pinned = []
    monkeypatch.setattr(step, "near_cpus", lambda count: [{1}, {0}][:count])
    monkeypatch.setattr("sweep.launch.cores._physical_cores", lambda _: [{0}, {1}])
    monkeypatch.setattr(step, "pin", lambda _, cpus: pinned.append(cpus))
    monkeypatch.setattr(
        step, "worker_arguments", lambda _, __, n: ["-c", program.format(tmp_path / f"{n}.gpu")]
    )

    assert step.main() == 0

    assert {path.stem: path.read_text() for path in tmp_path.glob("*.gpu")} == {"3": "4", "4": "6"}
    assert pinned == [{1}, {0}]


def test_each_worker_needs_a_gpu_of_its_own(monkeypatch):
    monkeypatch.setattr(step, "count_gpus", lambda: 0)
    assert step.gpus_for(2, None) == ["0", "1"]
    with pytest.raises(SweepError, match="gpus_per_job=1"):
        step.gpus_for(2, "0")
    monkeypatch.setattr(step, "count_gpus", lambda: 2)
    with pytest.raises(SweepError, match="gpus_per_job=2"):
        step.gpus_for(4, None)


def test_a_worker_that_keeps_dying_is_given_up():
    doomed = worker("import os; os.kill(os.getpid(), 9)")
    assert step.run_workers([doomed, worker("")], NEVER, []) == 75
    assert doomed.starts == 1 + step.MOST_RESTARTS


def test_a_fault_is_not_restarted_and_lets_the_others_finish(tmp_path):
    faulty, slow = worker("exit(1)"), worker("import time; time.sleep(0.5)")
    assert step.run_workers([faulty, slow], NEVER, []) == 1
    assert (faulty.starts, slow.process.returncode) == (1, 0)


def test_only_a_worker_that_had_the_whole_limit_is_told_of_it():
    whole, restarted = worker("import time; time.sleep(60)"), worker("import time; time.sleep(60)")
    restarted.starts = 1
    assert step.run_workers([whole, restarted], time.time(), []) == 75
    assert whole.process.returncode == -signal.SIGUSR2
    assert restarted.process.returncode == -signal.SIGTERM


def test_a_wheel_for_another_machine_is_a_fault(tmp_path):
    write_wheel(tmp_path, "staged", tag="cp311-cp311-linux_s390x")
    with pytest.raises(SweepError, match="not a supported wheel on this platform"):
        step.install_wheels(tmp_path, tmp_path / "target")
