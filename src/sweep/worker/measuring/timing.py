"""Samples `ms` and `device_ms` within what is left of a point's budget."""

import math
import statistics
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from sweep.core.plan import LONGEST_WARM_UP_S
from sweep.core.row import Row
from sweep.worker.interval import ENOUGH_SAMPLES, Interval, median_interval
from sweep.worker.measuring import warnings
from sweep.worker.measuring.cache import cache_flusher
from sweep.worker.measuring.clock import RESOLUTION_MS, Action, elapsed_ms, synchronize
from sweep.worker.measuring.eager import EagerCalls, EagerTime, eager_time
from sweep.worker.measuring.graph import capture, settle_gaps
from sweep.worker.measuring.host import Host
from sweep.worker.measuring.monitor import Monitor
from sweep.worker.measuring.observation import Call, Observation
from sweep.worker.measuring.stopping import HEADROOM, PACES, StoppingRule, collect
from sweep.worker.measuring.warnings import RowWarning

LAUNCH_BOUND_RATIO = 1.5
# A graph holds many short calls, since the gap between two graphs is microseconds, and varies.
GRAPH_MS = 2.0
MOST_CALLS_IN_GRAPH = 64
# Stands for a sample of which nothing is left once the flushes' time is taken off.
LOST_MS = 1e-6


@dataclass
class Times:
    eager: EagerTime
    results: Sequence[Tensor]  # of the latest eager call
    device_ms: Interval | None = None
    warnings: list[RowWarning] = field(default_factory=list)

    @property
    def ms(self) -> Interval:
        return self.eager.ms

    def columns(self) -> Row:
        unmeasured = dict.fromkeys(self.ms.columns("device_ms"))
        replayed = self.device_ms.columns("device_ms") if self.device_ms else unmeasured
        return self.eager.columns() | replayed


class Timer:
    """Times one point. The budget runs from when this is made."""

    def __init__(
        self, call: Call, device: torch.device, budget_s: float, monitor: Monitor | None, host: Host
    ) -> None:
        self._deadline = time.perf_counter() + budget_s
        self._budget_s = budget_s
        self._call = call
        self._device = device
        self._monitor = monitor
        self._host = host
        self._pace = PACES[device.type]
        self._flush: Action | None = None
        self._disturbances: dict[str, RowWarning] = {}
        host.begin()  # The first call may be the only one.

    def run(self, first: Observation, cold: bool, interleaved: EagerTime | None = None) -> Times:
        """`first` is the point's first call: the warm-up, or else the whole measurement.

        `interleaved` is its eager time, if that has been sampled beside its rivals.
        """
        on_gpu = self._device.type == "cuda"
        if first.ms / 1e3 > min(LONGEST_WARM_UP_S, self._left_s() / HEADROOM):
            self._note_disturbances()
            only = eager_time([self._host.end(first.ms)], 1)
            times = Times(only, first.results, None, [warnings.single_call()])
            if on_gpu:
                times.warnings.append(warnings.no_graph("the point was called only once"))
        else:
            first.results = ()
            self._flush = cache_flusher(self._device) if cold else None
            times = self._eager(interleaved)
            if on_gpu:
                self._add_device_time(times)
        times.warnings += self._disturbances.values()
        return times

    def _eager(self, eager: EagerTime | None) -> Times:
        calls = EagerCalls(self._call, self._device, self._flush, self._host)
        taken_ms = calls.warm_up(0 if eager else self._left_s() / 4)
        if eager is None:
            share = 0.5 if self._device.type == "cuda" else 1
            collect(calls.sample, self._rule("ms", share), taken_ms, calls.is_crowded_out)
            eager = calls.time()
        self._note_disturbances()
        times = Times(eager, calls.results)
        if eager.samples < ENOUGH_SAMPLES:
            times.warnings.append(warnings.too_few_samples("ms", eager.samples))
        return times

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
        samples = collect(sample, self._rule("device_ms", 1))
        self._note_disturbances()
        if statistics.median_low(samples) <= LOST_MS:
            times.warnings.append(warnings.no_graph("the cache's flushes varied by more than it"))
            return
        times.device_ms = median_interval(samples)
        if len(samples) < ENOUGH_SAMPLES:
            times.warnings.append(warnings.too_few_samples("device_ms", len(samples)))
        if ms > LAUNCH_BOUND_RATIO * times.device_ms.median:
            times.warnings.append(warnings.launch_bound(ms, times.device_ms.median))

    def _graph_sampler(self, ms: float) -> Callable[[], float]:
        step = [self._flush, self._call] if self._flush else [self._call]
        stream = torch.cuda.Stream(self._device)
        settle_gaps(stream)
        calls, replays = 1, 1
        graph = self._uploaded(step, stream)
        if ms < 10 * self._pace.sample_ms:
            # Not from `ms`: where that is mostly Python, the graph would be far too short.
            tries = [elapsed_ms(graph.replay, 1, self._device) for _ in range(3)]
            step_ms = max(min(tries), RESOLUTION_MS)
            if step_ms < GRAPH_MS:
                calls = min(2 ** math.ceil(math.log2(GRAPH_MS / step_ms)), MOST_CALLS_IN_GRAPH)
                del graph
                graph = self._uploaded(step * calls, stream)
            replays = math.ceil(self._pace.sample_ms / (calls * step_ms))
        flushes = self._uploaded([self._flush] * calls, stream) if self._flush else None

        def sample() -> float:
            total = elapsed_ms(graph.replay, replays, self._device)
            if flushes is not None:
                total -= elapsed_ms(flushes.replay, replays, self._device)
            return max(total / (calls * replays), LOST_MS)

        return sample

    def _uploaded(
        self, actions: Sequence[Action], stream: torch.cuda.Stream
    ) -> torch.cuda.CUDAGraph:
        graph = capture(actions, stream)
        graph.replay()  # The first replay uploads the graph.
        synchronize(self._device)
        return graph

    def _note_disturbances(self) -> None:
        if self._monitor is not None:
            self._disturbances |= {found.kind: found for found in self._monitor.disturbances()}

    def _rule(self, metric: str, share: float) -> StoppingRule:
        return self._pace.rule(metric, self._budget_s, share * self._left_s())

    def _left_s(self) -> float:
        return self._deadline - time.perf_counter()
