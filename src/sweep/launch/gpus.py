"""Lists this machine's GPUs through NVML, without torch."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pynvml

from sweep.core.device import GIB, Device

MOST_CPUS = 1024


@dataclass(frozen=True)
class Gpu:
    selector: str  # its value for CUDA_VISIBLE_DEVICES
    device: Device
    near: frozenset[int] = frozenset()  # the CPUs of its socket, where NVML knows them


def visible_gpus() -> list[Gpu]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    try:
        installed = [_gpu(index) for index in range(pynvml.nvmlDeviceGetCount())]
    finally:
        pynvml.nvmlShutdown()
    return select(installed, os.environ.get("CUDA_VISIBLE_DEVICES"))


def count_gpus() -> int:
    """Of a job. 0 also where NVML cannot tell."""
    return len(_gpus_of_job())


def near_cpus(count: int) -> list[frozenset[int]]:
    """For each of the first visible GPUs. Empty for one of which NVML tells nothing."""
    return [*(gpu.near for gpu in _gpus_of_job()), *[frozenset[int]()] * count][:count]


def _gpus_of_job() -> list[Gpu]:
    with suppress(pynvml.NVMLError):  # A job may be denied the node's other GPUs.
        return visible_gpus()
    return []


def select(installed: Sequence[Gpu], visible: str | None) -> list[Gpu]:
    """Follows CUDA: entries are indices or starts of UUIDs, and the first bad one ends the list."""
    if visible is None:
        return list(installed)
    chosen: list[Gpu] = []
    for entry in (entry.strip() for entry in visible.split(",")):
        if entry.isdigit():
            matches = list(installed[int(entry) : int(entry) + 1])
        elif entry.startswith("MIG-"):  # The worker reports the slice's real name and memory.
            matches = [Gpu(entry, gpu.device) for gpu in installed[:1]]
        else:
            matches = [gpu for gpu in installed if entry and gpu.selector.startswith(entry)]
        if len(matches) != 1 or matches[0] in chosen:
            break
        chosen += matches
    return chosen


def _gpu(index: int) -> Gpu:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
    memory_gb = pynvml.nvmlDeviceGetMemoryInfo(handle).total / GIB
    device = Device("cuda", pynvml.nvmlDeviceGetName(handle), memory_gb, (major, minor))
    return Gpu(pynvml.nvmlDeviceGetUUID(handle), device, _near(handle))


def _near(handle: object) -> frozenset[int]:
    try:
        words = pynvml.nvmlDeviceGetCpuAffinity(handle, MOST_CPUS // 64)
    except pynvml.NVMLError:  # as in some virtual machines
        return frozenset()
    return frozenset(cpu for cpu in range(MOST_CPUS) if words[cpu // 64] >> cpu % 64 & 1)
