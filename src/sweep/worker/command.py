"""How a worker is started, and what its exit status says."""

from sweep.core.run_folder import RunFolder

# 0 is a finished shard, and 1 a fault that another start would meet too.
EXIT_UNFINISHED = 75  # stopped by a signal with points left; start it again to go on


def worker_arguments(run: RunFolder, launch: int, shard: int | None) -> list[str]:
    """What follows `python`, with the run's `code/` as PYTHONPATH.

    Without a shard the worker is the canary: it proves the device and the required backends,
    builds the kernels, and measures nothing. `-P` keeps the working directory off the path, so
    that the frozen copy of a user's module is the one that runs.
    """
    which = ["--canary"] if shard is None else ["--shard", str(shard)]
    return ["-P", "-m", "sweep.worker", str(run.root), str(launch), *which]
