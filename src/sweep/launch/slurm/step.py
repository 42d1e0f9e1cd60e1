"""A job's one task on the node: a worker for each of its GPUs, stopped before the time limit."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from sweep.core.errors import SweepError
from sweep.core.run_folder import RunFolder
from sweep.launch.cores import cores_for, pin
from sweep.launch.gpus import count_gpus, near_cpus
from sweep.worker.command import EXIT_UNFINISHED, worker_arguments
from sweep.worker.interrupts import SIGNALS, TIME_LIMIT
from sweep.worker.lifetime import dying_with_parent

POLL_S = 0.1
MOST_RESTARTS = 3  # of one worker in one job; beyond that the job is requeued


@dataclass
class Worker:
    arguments: Sequence[str]
    environment: Mapping[str, str]
    cpus: Set[int] = frozenset()  # if none, all of the job's
    starts: int = 0

    def start(self) -> None:
        self.starts += 1
        self.process = subprocess.Popen(
            [sys.executable, *self.arguments],
            env=self.environment,
            preexec_fn=dying_with_parent(signal.SIGTERM),
        )
        if self.cpus:
            pin(self.process.pid, self.cpus)

    def stop(self, by: int) -> None:
        # A restarted worker's first point has not had the whole limit, so it is no timeout.
        self.process.send_signal(by if self.starts == 1 else signal.SIGTERM)


def stopping_time(now: float, job_end: float) -> float:
    """Early enough to write a row and requeue: a tenth of the time left, 8 to 60 seconds."""
    return job_end - min(max((job_end - now) / 10, 8.0), 60.0)


def gpus_for(count: int, visible: str | None) -> list[str]:
    """Slurm sets no CUDA_VISIBLE_DEVICES where it hands out whole nodes."""
    gpus = list(map(str, range(count_gpus() or count))) if visible is None else visible.split(",")
    if len(gpus) < count:
        raise SweepError(
            f"it has {count} workers, but only {len(gpus)} GPUs. Give the command again with "
            f"cluster.gpus_per_job={len(gpus)}."
        )
    return gpus[:count]


def install_wheels(folder: Path, target: Path) -> None:
    """Without their dependencies, so that nothing replaces the image's torch."""
    wheels = sorted(folder.glob("*.whl"))
    options = ["--no-index", "--no-deps", "--no-cache-dir", "--target", str(target)]
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "install"]
    done = subprocess.run([*pip, *options, *wheels], stderr=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise SweepError(f"the wheels of cluster.wheel_dir do not install: {done.stderr.strip()}")


def run_workers(workers: Sequence[Worker], stop_at: float, received: Sequence[int]) -> int:
    """Runs the workers to their end, and restarts one that is killed. Returns the exit status."""
    for worker in workers:
        worker.start()
    while not received and time.time() < stop_at:
        for worker in workers:
            if (worker.process.poll() or 0) < 0 and worker.starts <= MOST_RESTARTS:
                print(f"A worker died of signal {-worker.process.returncode}.", flush=True)
                worker.start()
        if all(worker.process.returncode is not None for worker in workers):
            break
        time.sleep(POLL_S)
    for worker in workers:
        worker.stop(received[0] if received else TIME_LIMIT)
    statuses = {worker.process.wait() for worker in workers} - {0}
    if any(status > 0 and status != EXIT_UNFINISHED for status in statuses):
        return 1
    return EXIT_UNFINISHED if statuses else 0


def main() -> int:
    received: list[int] = []
    for number in SIGNALS:
        signal.signal(number, lambda number, _: received.append(number))
    parser = argparse.ArgumentParser(prog="python -m sweep.launch.slurm.step")
    parser.add_argument("run", type=Path)
    parser.add_argument("launch", type=int)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--workers", type=int, help="how many shards each job of the array has")
    task.add_argument("--canary", action="store_true")
    parser.add_argument("--wheels", type=Path, help="a folder of wheels to install first")
    args = parser.parse_args()
    run, job_end = RunFolder(args.run), os.environ.get("SWEEP_JOB_END")
    stop_at = stopping_time(time.time(), float(job_end)) if job_end else float("inf")
    try:
        workers = _workers(run, args.launch, args.workers, _environment(run, args.wheels))
    except SweepError as error:
        if received:
            return EXIT_UNFINISHED
        run.write_fault(args.launch, f"A job on {socket.gethostname()} stopped: {error}")
        return 1
    return run_workers(workers, stop_at, received)


def _environment(run: RunFolder, wheels: Path | None) -> dict[str, str]:
    if wheels is None:
        return dict(os.environ)
    target = Path(os.environ["SWEEP_SCRATCH"], "wheels")
    install_wheels(wheels, target)
    paths = [str(run.code), str(target), *os.environ["PYTHONPATH"].split(os.pathsep)]
    return os.environ | {"PYTHONPATH": os.pathsep.join(dict.fromkeys(paths))}


def _workers(
    run: RunFolder, number: int, per_job: int | None, environment: dict[str, str]
) -> list[Worker]:
    if per_job is None:
        return [Worker(worker_arguments(run, number, None), environment)]
    first = per_job * int(os.environ["SLURM_ARRAY_TASK_ID"])
    shards = range(first, min(first + per_job, len(run.read_launch(number).shards)))
    gpus = gpus_for(len(shards), os.environ.get("CUDA_VISIBLE_DEVICES"))
    cores = cores_for(near_cpus(len(gpus)))
    return [
        Worker(
            worker_arguments(run, number, shard), environment | {"CUDA_VISIBLE_DEVICES": gpu}, cpus
        )
        for shard, gpu, cpus in zip(shards, gpus, cores, strict=True)
    ]


if __name__ == "__main__":
    sys.exit(main())
