"""Samples `ms` and `device_ms` within what is left of a point's budget."""

import math
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from sweep.worker.interval import ENOUGH_SAMPLES, Interval, median_interval
from sweep.worker.measuring import warnings
from sweep.worker.measuring.cache import cache_flusher
from sweep.worker.measuring.clock import Action, elapsed_ms, synchronize
from sweep.worker.measuring.graph import capture
from sweep.worker.measuring.stopping import HEADROOM, StoppingRule, collect
from sweep.worker.measuring.warnings import RowWarning

PATIENCE_SHARE = 1 / 16  # of the budget, for each metric
LAUNCH_BOUND_RATIO = 1.5
# A graph holds several short calls, since launching it takes microseconds of its own.
GRAPH_MS = 1.0
MOST_CALLS_IN_GRAPH = 64
EVENT_RESOLUTION_MS = 5e-4


@dataclass(frozen=True)
class Pace:
    sample_ms: float  # calls are batched until the clock and the final wait vanish in a sample
    warm_up_s: float
    least_s: float
    precision: float


PACES = {"cpu": Pace(1.0, 0.01, 0.03, 0.02), "cuda": Pace(4.0, 0.03, 0.1, 0.005)}


@dataclass
class Times:
    ms: Interval
    iters: int
    device_ms: Interval | None = None
    warnings: list[RowWarning] = field(default_factory=list)


class Timer:
    """Times one point. `results` holds what its latest eager call returned."""

    def __init__(
        self,
        call: Callable[[], Sequence[Tensor]],
        device: torch.device,
        cold: bool,
        budget_s: float,
        deadline: float,
    ) -> None:
        self.results: Sequence[Tensor] = ()
        self._call = call
        self._device = device
        self._pace = PACES[device.type]
        self._flush = cache_flusher(device) if cold else None
        self._patience_s = PATIENCE_SHARE * budget_s
        self._deadline = deadline

    def run(self, first_ms: float, after_sampling: Action) -> Times:
        """The caller has seen to it that one more call fits."""
        times = self._eager(first_ms)
        after_sampling()
        if self._device.type == "cuda":
            self._add_device_time(times)
            after_sampling()
        return times

    def _eager_call(self) -> None:
        self.results = ()  # Its memory is free for the next call, as it would be in a model.
        self.results = self._call()

    def _eager(self, first_ms: float) -> Times:
        call_ms = self._warm_up(first_ms)
        count = 1 if self._flush else math.ceil(self._pace.sample_ms / call_ms)

        def sample() -> float:
            if self._flush:
                self._flush()
            return elapsed_ms(self._eager_call, count, self._device) / count

        samples = collect(sample, self._rule(0.5 if self._device.type == "cuda" else 1))
        times = Times(median_interval(samples), count * len(samples))
        if len(samples) < ENOUGH_SAMPLES:
            times.warnings.append(warnings.too_few_samples("ms", len(samples)))
        return times

    def _warm_up(self, first_ms: float) -> float:
        """A call's time, once clocks and allocators have settled, if the budget has room."""
        call_ms = first_ms
        end = time.perf_counter() + self._pace.warm_up_s
        while self._left_s() > 4 * ENOUGH_SAMPLES * call_ms / 1e3 and time.perf_counter() < end:
            call_ms = elapsed_ms(self._eager_call, 1, self._device)
        return max(call_ms, EVENT_RESOLUTION_MS)

    def _add_device_time(self, times: Times) -> None:
        ms = times.ms.median
        if self._left_s() < 2 * HEADROOM * ms / 1e3:
            times.warnings.append(warnings.no_graph("measure.budget_s left no time for it"))
            return
        try:
            sample = self._graph_sampler(ms)
        except Exception as error:
            traceback.print_exc()
            synchronize(self._device)  # A CUDA fault has spoilt the process, and is raised here.
            times.warnings.append(warnings.no_graph(f"capture failed with {warnings.cause(error)}"))
            return
        samples = collect(sample, self._rule(1))
        times.device_ms = median_interval(samples)
        if len(samples) < ENOUGH_SAMPLES:
            times.warnings.append(warnings.too_few_samples("device_ms", len(samples)))
        if ms > LAUNCH_BOUND_RATIO * times.device_ms.median:
            times.warnings.append(warnings.launch_bound(ms, times.device_ms.median))

    def _graph_sampler(self, ms: float) -> Callable[[], float]:
        calls = min(math.ceil(GRAPH_MS / ms), MOST_CALLS_IN_GRAPH)
        step = [self._flush, self._call] if self._flush else [self._call]
        stream = torch.cuda.Stream(self._device)
        graph = capture(step * calls, stream)
        flushes = capture([self._flush] * calls, stream) if self._flush else None
        graph.replay()  # The first replay uploads the graph.
        replays = 1
        if calls * ms < 10 * self._pace.sample_ms:
            replay_ms = max(elapsed_ms(graph.replay, 1, self._device), EVENT_RESOLUTION_MS)
            replays = math.ceil(self._pace.sample_ms / replay_ms)
        synchronize(self._device)

        def sample() -> float:
            total = elapsed_ms(graph.replay, replays, self._device)
            if flushes is not None:
                total -= elapsed_ms(flushes.replay, replays, self._device)
            return max(total, EVENT_RESOLUTION_MS) / (calls * replays)

        return sample

    def _rule(self, share: float) -> StoppingRule:
        pace = self._pace
        return StoppingRule(share * self._left_s(), self._patience_s, pace.least_s, pace.precision)

    def _left_s(self) -> float:
        return self._deadline - time.perf_counter()
