"""Samples eager calls, and makes `ms` of the samples that met the host at its best."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from sweep.core.row import Row
from sweep.worker.interval import ENOUGH_SAMPLES, Interval, drifting_interval
from sweep.worker.measuring.clock import RESOLUTION_MS, Action, elapsed_ms
from sweep.worker.measuring.disturbance import undisturbed, undisturbed_together
from sweep.worker.measuring.host import SLOWER, Host, Sample
from sweep.worker.measuring.observation import Call
from sweep.worker.measuring.stopping import PACES, StoppingRule, collect

# A host can change its speed every few milliseconds, so interleaved samples are shorter, and more.
INTERLEAVED_SHARE = 1 / 4
MOST_ROUNDS = 300
# With fewer, the wait for the first launch and the last kernel would show in a shortened sample.
FEWEST_CALLS = 16
# Points this close in speed make as many calls, so that this wait weighs the same in their times.
ALIKE = 2


@dataclass(frozen=True)
class EagerTime:
    ms: Interval
    samples: int
    iters: int
    host_probe_ms: float
    core_wait: float | None

    def columns(self) -> Row:
        host = {"host_probe_ms": self.host_probe_ms, "core_wait": self.core_wait}
        return self.ms.columns("ms") | {"iters": self.iters} | host


def eager_time(samples: Sequence[Sample], calls_in_each: int) -> EagerTime:
    waits = [sample.core_wait for sample in samples if sample.core_wait is not None]
    return EagerTime(
        drifting_interval([sample.ms for sample in samples]),
        len(samples),
        len(samples) * calls_in_each,
        statistics.median(sample.probe_ms for sample in samples),
        statistics.median(waits) if waits else None,
    )


class EagerCalls:
    """One point's calls, after its first. `mode` is entered around each sample."""

    def __init__(
        self,
        call: Call,
        device: torch.device,
        flush: Action | None,
        host: Host,
        mode: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        self.results: Sequence[Tensor] = ()  # of the latest call
        self.samples: list[Sample] = []
        self.count = 1  # of calls in a sample
        self._call = call
        self._device = device
        self._flush = flush
        self._host = host
        self._mode = mode

    def warm_up(self, most_s: float) -> float | None:
        """Returns the time of a call that was long enough to count as a sample."""
        pace = PACES[self._device.type]
        call_ms = self.sample()
        if call_ms >= 1e3 * pace.warm_up_s:
            return call_ms  # The first call was warm-up enough, and the budget may hold few more.
        end = time.perf_counter() + min(pace.warm_up_s, most_s)
        while time.perf_counter() < end:
            call_ms = min(call_ms, self.sample())
        self.samples.clear()
        self.count = 1 if self._flush else math.ceil(pace.sample_ms / call_ms)
        return None

    def sample(self) -> float:
        with self._mode():
            self._host.begin()
            if self._flush:
                self._flush()
            total = elapsed_ms(self._one_call, self.count, self._device)
            self.samples.append(self._host.end(max(total, RESOLUTION_MS) / self.count))
        return self.samples[-1].ms

    def sample_after_rival(self) -> float:
        """The first call after another point's finds that point's code and data in the caches."""
        with self._mode():
            self._one_call()
        return self.sample()

    def is_crowded_out(self) -> bool:
        """Whether too few samples had a core for nearly as much of their time as the best."""
        shares = sorted((sample.on_a_core for sample in self.samples), reverse=True)
        return SLOWER * shares[:ENOUGH_SAMPLES][-1] < shares[0]

    def time(self) -> EagerTime:
        return eager_time(undisturbed(self.samples), self.count)

    def _one_call(self) -> None:
        self.results = ()  # Its memory is free for the next call, as it would be in a model.
        self.results = self._call()


def sample_interleaved(rivals: Sequence[EagerCalls], rule: StoppingRule) -> list[EagerTime]:
    """One sample of each after another, so that all meet the same host."""
    for calls in rivals:
        calls.warm_up(rule.limit_s / len(rivals) / 2)
        calls.samples.clear()
    _shorten_samples(rivals)
    # A point is slower for many calls after a slow rival, so it follows each neighbour in turn.
    orders = itertools.cycle([rivals, [*reversed(rivals[:-1]), rivals[-1]]])
    collect(
        lambda: statistics.geometric_mean(calls.sample_after_rival() for calls in next(orders)),
        replace(rule, most_samples=MOST_ROUNDS),
        is_crowded_out=lambda: any(calls.is_crowded_out() for calls in rivals),
    )
    times = []
    kept = undisturbed_together([calls.samples for calls in rivals])
    for calls, (samples, median) in zip(rivals, kept, strict=True):
        # The steadiest rounds are chosen by their times, so their own interval would be too narrow.
        of_all = eager_time(samples, calls.count)
        times.append(replace(of_all, ms=of_all.ms.with_median(median)))
    return times


def _shorten_samples(rivals: Sequence[EagerCalls]) -> None:
    """Points that are alike take the count of the fastest of them, but none more than its own."""
    previous, shared = math.inf, 0
    for calls in sorted(rivals, key=lambda calls: calls.count, reverse=True):
        if previous > ALIKE * calls.count:
            shared = max(math.ceil(INTERLEAVED_SHARE * calls.count), FEWEST_CALLS)
        previous, calls.count = calls.count, min(shared, calls.count)
