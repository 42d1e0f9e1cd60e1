"""Runs workers on this machine: one for each GPU, or one for the CPU.

A worker inherits a lock on its shard's file, so the kernel itself tells whether it is alive.
"""

import fcntl
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil

from sweep.core.cluster import Cluster
from sweep.core.device import CARDS, GIB, Device, cpu_name, unknown_card
from sweep.core.errors import InputError, SweepError
from sweep.core.flock import has_flock
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.run_folder import RunFolder
from sweep.launch.cores import cores_for, pin
from sweep.launch.gpus import Gpu, visible_gpus
from sweep.launch.launcher import Job
from sweep.worker.command import worker_arguments
from sweep.worker.lifetime import dying_with_parent

STOP_WAIT_S = 30.0  # freeing a large GPU allocation takes seconds

log = logging.getLogger(__name__)


class LocalLauncher:
    name = "local"
    detached = False
    image = None
    shares_python = True

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._workers: list[subprocess.Popen[bytes]] = []

    @cached_property
    def _gpus(self) -> list[Gpu]:
        gpus = [] if self._cluster.on_cpu else visible_gpus()
        if gpus and (note := unknown_card(gpus[0].device)):
            log.warning("%s", note)
        return gpus

    @property
    def device(self) -> Device:
        if self._gpus:
            return self._gpus[0].device
        if not self._cluster.on_cpu and self._cluster.device:
            return CARDS[self._cluster.device].device  # a plan for a card that is elsewhere
        return Device("cpu", cpu_name(), psutil.virtual_memory().total / GIB)

    @property
    def slots(self) -> int:
        return max(len(self._gpus), 1)

    def check(self, run: RunFolder, plan: Plan) -> None:
        if plan.device.kind == "cuda" and not self._gpus:
            raise InputError(
                f"cluster.device: the plan is for a {plan.device.name}, but this machine has no GPU"
            )
        if len(models := sorted({gpu.device.name for gpu in self._gpus})) > 1:
            raise InputError(
                f"This machine has several models of GPU ({', '.join(models)}), which would share "
                "one curve. Choose those of one model with CUDA_VISIBLE_DEVICES."
            )
        for key in ("image", "python", "wheel_dir", "setup"):
            if getattr(self._cluster, key):
                raise InputError(f"cluster.{key}: only Slurm jobs use it, and this run is local")
        if not has_flock(run.root):
            raise InputError(
                f"output: the file system of {run.root} has no flock, by which a local run knows "
                "its live workers. Put output=FOLDER on another, such as a local disk."
            )

    def script(self, run: RunFolder, plan: Plan, launch: Launch) -> str:
        raise InputError(
            "--script: a local run has no sbatch script. Add cluster=slurm or cluster=gb200."
        )

    def submit(self, run: RunFolder, plan: Plan, launch: Launch) -> None:
        run.logs.mkdir(exist_ok=True)
        for shard in range(len(launch.shards)):
            self._start(run, launch.number, shard)

    def jobs(self, run: RunFolder, plan: Plan) -> list[Job]:
        self._workers = [worker for worker in self._workers if worker.poll() is None]
        return _live_jobs(run)

    def cancel(self, run: RunFolder, plan: Plan) -> None:
        stop(run, _live_jobs(run))

    def _start(self, run: RunFolder, number: int, shard: int) -> None:
        gpu = self._gpus[shard].selector if self._gpus else ""
        host = socket.gethostname()
        paths = filter(None, [str(run.code), os.environ.get("PYTHONPATH")])
        flags = ["--device-lock", str(run.state / f"{host}-{gpu or 'cpu'}.lock")]
        flags += ["--build-on", *map(str, sorted(os.sched_getaffinity(0)))]
        # Under another name at first, so that no look for live workers can be in the lock's way.
        starting = run.launch_folder(number) / f"{shard}.starting"
        with (
            starting.open("w") as lock,
            (run.logs / f"launch-{number}-shard-{shard}.log").open("ab") as output,
        ):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            worker = subprocess.Popen(
                [sys.executable, *worker_arguments(run, number, shard), *flags],
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(paths), "CUDA_VISIBLE_DEVICES": gpu},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                preexec_fn=dying_with_parent(signal.SIGTERM),
            )
            if self._gpus:
                pin(worker.pid, cores_for([gpu.near for gpu in self._gpus])[shard])
            self._workers.append(worker)
            lock.write(f"{host}:{worker.pid}")
        starting.rename(starting.with_suffix(".worker"))


def stop(run: RunFolder, jobs: Iterable[Job]) -> None:
    """Asks these workers to stop, kills those that do not, and returns once they are gone."""
    ids = {job.id for job in jobs}
    if elsewhere := {id.rpartition(":")[0] for id in ids} - {socket.gethostname()}:
        raise SweepError(f"{run.root}: its workers run on {min(elsewhere)}. Cancel it there.")
    for number in (signal.SIGTERM, signal.SIGKILL):
        for id in ids:
            with suppress(ProcessLookupError):
                os.kill(int(id.rpartition(":")[2]), number)
        deadline = time.monotonic() + STOP_WAIT_S
        while (ids := ids & {job.id for job in _live_jobs(run)}) and time.monotonic() < deadline:
            time.sleep(0.02)


def _live_jobs(run: RunFolder) -> list[Job]:
    jobs = []
    for path in sorted(run.state.glob("*/*.worker")):
        if (holder := _holder(path)) is not None:
            launch = int(path.parent.name.rpartition("-")[2])
            jobs.append(Job(holder, "measure", launch, [int(path.stem)], "RUNNING"))
    return jobs


def _holder(path: Path) -> str | None:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
        except OSError:  # No flock, so no local worker either: the run was copied here.
            pass
    return None
