"""Gives each worker of a machine cores of its own, near its GPU.

Otherwise one worker's compilers take cores from another that is being timed, and a launch from the
far socket takes longer.
"""

import os
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import Path

# The supervisor, the measuring process and the driver's threads. Far cores make up what is lacking.
LEAST_CORES = 4
TOPOLOGY = Path("/sys/devices/system/cpu")


def cores_for(near: Sequence[Set[int]]) -> list[set[int]]:
    """For each worker, from the CPUs near its GPU and those that this process may use."""
    return share(_physical_cores(os.sched_getaffinity(0)), near)


def share(cores: Sequence[Set[int]], near: Sequence[Set[int]]) -> list[set[int]]:
    """A core is the set of its threads. Workers get the same cores only if there are too few."""
    if len(cores) < len(near):
        return [set().union(*cores) for _ in near]
    free, most = list(cores), len(cores) // len(near)
    given: list[list[Set[int]]] = []
    for cpus in near:
        close = [core for core in cores if core & cpus]
        given.append([core for core in close if core in free][: len(close) // near.count(cpus)])
        del given[-1][most:]
        free = [core for core in free if core not in given[-1]]
    for own in given:
        lacking = max((min(LEAST_CORES, most) if own else most) - len(own), 0)
        own += free[:lacking]
        del free[:lacking]
    return [set().union(*own) for own in given]


def pin(pid: int, cpus: Set[int]) -> None:
    """For a worker that has just started. Its children inherit the cores."""
    with suppress(ProcessLookupError):
        os.sched_setaffinity(pid, cpus)


def _physical_cores(allowed: Set[int]) -> list[set[int]]:
    cores: dict[object, set[int]] = {}
    for cpu in sorted(allowed):
        siblings = TOPOLOGY / f"cpu{cpu}/topology/thread_siblings_list"
        cores.setdefault(siblings.read_text() if siblings.exists() else cpu, set()).add(cpu)
    return list(cores.values())
