"""Measures one point after another in this process."""

import functools
import gc
import importlib.metadata
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.backends import Backend
from sweep.core.device import GIB
from sweep.core.plan import LONGEST_WARM_UP_S, Measure
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.ops.dispatch.availability import describe
from sweep.ops.loading import loader
from sweep.worker.measuring.cache import cache_flusher
from sweep.worker.measuring.ceilings import Ceilings, measure_ceilings, slowness
from sweep.worker.measuring.checking import check
from sweep.worker.measuring.clock import synchronize
from sweep.worker.measuring.eager import EagerCalls, EagerTime, sample_interleaved
from sweep.worker.measuring.host import Host
from sweep.worker.measuring.memory import drop_workspaces, held_bytes, release
from sweep.worker.measuring.monitor import Monitor
from sweep.worker.measuring.observation import Observation
from sweep.worker.measuring.stopping import PACES
from sweep.worker.measuring.timing import Timer
from sweep.worker.measuring.warnings import RowWarning
from sweep.workloads.bench import Bench, bench_class
from sweep.workloads.catalog import SPECS

SEED = 0
# A call up to this long is observed again once it has settled, without its one-time work.
OBSERVE_AGAIN_MS = 200.0
# Of `setup_limit_s`: the check gives up before the supervisor would end the process.
CHECK_SHARE = 0.8


class Measurer:
    def __init__(self, device: torch.device) -> None:
        self._monitor: Monitor | None = None
        self._ceilings: Ceilings | None = None
        self._node_warnings: list[RowWarning] = []
        if device.type == "cuda":
            torch.cuda.set_device(device.index or 0)
            device = torch.device("cuda", torch.cuda.current_device())
            card = describe(device)
            self._monitor, self._ceilings = Monitor(device), measure_ceilings(device)
            self._node_warnings = slowness(self._ceilings, card)
            notes = [f"{card.name}: {self._ceilings}", *(w.message for w in self._node_warnings)]
            print(*notes, sep="\n", file=sys.stderr, flush=True)
        self._device = device
        Observation(lambda: _wake_libraries(device), device, traced=False)

    def measure(
        self,
        point: Point,
        backend: Backend,
        settings: Measure,
        enter: Callable[[str], None],
        trace: Path | None = None,
        eager: EagerTime | None = None,
    ) -> Row:
        """The columns that a measurement fills. Raises whatever the layer raises.

        It starts in the phase "setup", and tells `enter` of the phases "measure" and "check".
        `eager` is the point's time from `interleave`.
        """
        bench_class(point.workload, backend)  # Imports are the process's cost, not this point's.
        release(self._device)
        # What has survived so far is mostly torch itself, and would slow every later collection.
        gc.freeze()
        loader.forget_uses()
        try:
            row = self._measure(point, backend, settings, enter, trace, eager)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # They hold the point's tensors.
            with suppress(RuntimeError):  # After a CUDA fault nothing can be released.
                release(self._device)
            raise
        release(self._device)
        return row

    def interleave(
        self,
        chosen: Sequence[tuple[Point, Backend]],
        settings: Measure,
        enter: Callable[[str], None],
    ) -> list[Row]:
        """For each point, its `eager` time and its `setup_s`. All are on the device at once."""
        device, rivals, setups = self._device, [], []
        release(device)
        flusher = functools.cache(lambda: cache_flusher(device))
        with closing(Host()) as host:
            for point, backend in chosen:
                bench_class(point.workload, backend)
                began = time.perf_counter()
                bench = self._set_up(point, backend, enter)
                setups.append(time.perf_counter() - began)
                with bench.mode():
                    bench.call()
                flush = flusher() if _cache_mode(point, settings) == "cold" else None
                rivals.append(EagerCalls(bench.call, device, flush, host, bench.mode))
            enter("measure")
            budget_s = settings.budget_s
            rule = PACES[device.type].rule("ms", budget_s, budget_s / 2, len(rivals))
            times = sample_interleaved(rivals, rule)
        return [{"eager": asdict(t), "setup_s": s} for t, s in zip(times, setups, strict=True)]

    def _measure(
        self,
        point: Point,
        backend: Backend,
        settings: Measure,
        enter: Callable[[str], None],
        trace: Path | None,
        eager: EagerTime | None,
    ) -> Row:
        device = self._device
        held_before = held_bytes(device)
        began = time.perf_counter()
        bench = self._set_up(point, backend, enter)
        setup_s = time.perf_counter() - began
        cache_mode = _cache_mode(point, settings)

        with bench.mode(), closing(Host()) as host:
            held = held_bytes(device)
            enter("measure")
            timer = Timer(bench.call, device, settings.budget_s, self._monitor, host)
            seen = Observation(bench.call, device, trace is not None)
            times = timer.run(seen, cache_mode == "cold", eager)
            del timer  # It holds the buffer that flushes the cache.
            enter("check")
            if times.ms.median <= OBSERVE_AGAIN_MS:
                times.results = seen.results = ()
                drop_workspaces(device)
                held = held_bytes(device)
                seen = Observation(bench.call, device, trace is not None)
                times.results = seen.results
        if trace is not None:
            seen.write_trace(trace)

        may_call = times.ms.median <= 1e3 * LONGEST_WARM_UP_S
        limit_s = CHECK_SHARE * settings.setup_limit_s
        accuracy, of_check = check(bench, times.results, may_call, device, limit_s)
        return {
            **times.columns(),
            **self._rates(point, bench, (times.device_ms or times.ms).median),
            **accuracy,
            **dict.fromkeys(("short_conv", "variant")) | bench.columns(),
            "kernel_origin": _origin([backend, *bench.steps]),
            "versions": self._versions([backend, *bench.steps]) | _installed(_packages(point)),
            "cache_mode": cache_mode,
            "cpu_threads": torch.get_num_threads() if device.type == "cpu" else None,
            "setup_s": setup_s,
            "mem_gb": (held - held_before + seen.memory_rise()) / GIB,
            "kernels": seen.kernels() or None,
            "warnings": [asdict(w) for w in (*self._node_warnings, *times.warnings, *of_check)],
        }

    def _set_up(self, point: Point, backend: Backend, enter: Callable[[str], None]) -> Bench:
        torch.manual_seed(SEED)
        bench = bench_class(point.workload, backend)(point, backend, self._device)
        prepares = point.params.get("compile") or backend.compiles or bench.primes
        # A hang need not wait for the setup's limit. But a GPU's kernels may tune for minutes.
        if bench.foreign and not prepares and self._device.type == "cpu":
            enter("measure")
        if prepares or bench.foreign:
            with bench.mode():
                bench.call()
        synchronize(self._device)
        return bench

    def _rates(self, point: Point, bench: Bench, ms: float) -> Row:
        work_of = SPECS[point.workload].work
        if work_of is None:
            return dict.fromkeys(("flops", "bytes", "tflops", "gbps", "roofline_fraction"))
        work = work_of(point.params)
        ceilings = self._ceilings
        floor_ms = ceilings.floor_ms(work.flops, work.bytes, bench.arithmetic) if ceilings else None
        return {
            "flops": float(work.flops),
            "bytes": float(work.bytes),
            "tflops": work.flops / ms / 1e9,
            "gbps": work.bytes / ms / 1e6,
            "roofline_fraction": None if floor_ms is None else floor_ms / ms,
        }

    def _versions(self, backends: Sequence[Backend]) -> dict[str, str]:
        versions = {"torch": str(torch.__version__)}
        if self._monitor is not None:
            known = {"cuda": torch.version.cuda, "driver": self._monitor.driver}
            versions |= {name: version for name, version in known.items() if version}
        for backend in backends:
            compiler = ("triton", "pytorch-triton") if backend.triton else ()
            versions |= _installed((*backend.distributions, *compiler))
        return versions


def _cache_mode(point: Point, settings: Measure) -> str:
    return settings.cache or SPECS[point.workload].cache


def _origin(backends: Sequence[Backend]) -> str | None:
    """It is "prebuilt" only if every kernel of ours was."""
    origins = {loader.origin(backend.library) for backend in backends if backend.library}
    if "source" in origins or any(backend.triton for backend in backends):
        return "source"
    return "prebuilt" if "prebuilt" in origins else None


def _packages(point: Point) -> tuple[str, ...]:
    """The distributions that a user's layer names, besides those that every row accounts for."""
    names = point.top_modules - {"torch", "sweep"}
    return tuple(found for name in sorted(names) for found in _distributions().get(name, ()))


_distributions = functools.cache(importlib.metadata.packages_distributions)


@functools.cache
def _installed(distributions: tuple[str, ...]) -> dict[str, str]:
    """A backend may list alternatives, of which only one is installed."""
    versions = {}
    for name in distributions:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def _wake_libraries(device: torch.device) -> Sequence[Tensor]:
    """Each library's first use in a process takes up to seconds, which is no point's cost."""
    x = torch.ones(1, 8, 16, 16, device=device, requires_grad=True)
    with torch.autocast(device.type, torch.bfloat16):
        y = F.conv2d(x, x.new_ones(8, 8, 3, 3), padding=1) @ x
        y = F.scaled_dot_product_attention(y, y, y)
    spectrum = torch.fft.rfft(y.float()).real
    return torch.autograd.grad(spectrum, x, torch.ones_like(spectrum))
