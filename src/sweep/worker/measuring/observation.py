"""One call under the profiler: its time, its peak memory, its kernels and its results."""

import os
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._C._autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from sweep.worker.measuring.clock import synchronize

Call = Callable[[], Sequence[Tensor]]

# Templates can make a name thousands of characters long.
LONGEST_NAME = 200
MEMORY_EVENT = "[memory]"
# The GPU's clock drifts from the host's, and the profiler drops what seems to lie outside its span.
CLOCK_MARGIN_S = 0.02

# Or the profiler would put two lines in the log for every call.
os.environ.setdefault("KINETO_LOG_LEVEL", "6")
# Left attached, CUPTI adds microseconds to every later launch, and so to `ms`. Detaching it is
# safe beside CUDA graphs from CUDA 12.6, which every torch that we support has.
os.environ.setdefault("TEARDOWN_CUPTI", "1")


class Observation:
    """Makes the call. What takes time to work out waits until it is asked for."""

    def __init__(self, call: Call, device: torch.device, traced: bool) -> None:
        self._on_gpu = device.type == "cuda"
        activities = [ProfilerActivity.CUDA] if self._on_gpu else []
        if traced or not self._on_gpu:
            activities.append(ProfilerActivity.CPU)
        synchronize(device)
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats(device)
            self._gpu_rise = -torch.cuda.memory_allocated(device)
        self._profile = profile(activities=activities, profile_memory=not self._on_gpu)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="torch.profiler")
            self._profile.start()
        margin_s = CLOCK_MARGIN_S if self._on_gpu else 0
        try:
            time.sleep(margin_s)
            began = time.perf_counter()
            self.results = call()
            synchronize(device)
            self.ms = 1e3 * (time.perf_counter() - began)
            time.sleep(margin_s)
        finally:
            self._profile.stop()
        if self._on_gpu:
            self._gpu_rise += torch.cuda.max_memory_allocated(device)

    def memory_rise(self) -> int:
        """In bytes: the most that the call held beyond what was held before it."""
        if self._on_gpu:
            return self._gpu_rise
        changes = [(e.start_ns(), e.nbytes()) for e in self._events() if e.name() == MEMORY_EVENT]
        return int(max(accumulate((size for _, size in sorted(changes)), initial=0)))

    def kernels(self) -> list[str]:
        """The longest-running first. On a CPU they are torch's operators."""
        kind = DeviceType.CUDA if self._on_gpu else DeviceType.CPU
        durations: Counter[str] = Counter()
        for event in self._events():
            if event.device_type() == kind and event.name() != MEMORY_EVENT:
                durations[event.name()[:LONGEST_NAME]] += event.duration_ns()
        return [name for name, _ in durations.most_common()]

    def write_trace(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._profile.export_chrome_trace(str(path))

    def _events(self) -> Sequence[Any]:
        # The public `events()` first builds a tree in Python, which takes far longer than the call.
        profiler: Any = self._profile.profiler
        events: Sequence[Any] = profiler.kineto_results.events()
        return events
