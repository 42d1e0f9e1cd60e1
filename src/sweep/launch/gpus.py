"""Lists this machine's GPUs through NVML, without torch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import pynvml

from sweep.core.device import GIB, Device


@dataclass(frozen=True)
class Gpu:
    selector: str  # its value for CUDA_VISIBLE_DEVICES
    device: Device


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
    return Gpu(pynvml.nvmlDeviceGetUUID(handle), device)
