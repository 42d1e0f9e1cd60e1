"""Samples eager calls, and makes `ms` of the samples that met the host at its best."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sweep.core.row import Row
from sweep.worker.interval import ENOUGH_SAMPLES, Interval, drifting_interval
from sweep.worker.measuring.clock import RESOLUTION_MS, Action, elapsed_ms
from sweep.worker.measuring.host import SLOWER, Host, Sample
from sweep.worker.measuring.observation import Call
from sweep.worker.measuring.stopping import PACES, StoppingRule, collect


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


def undisturbed(samples: Sequence[Sample], *rivals: Sequence[Sample]) -> list[Sample]:
    """Those for which the host was nearly as fast as for the best few, whatever their own time.

    A slow core lasts, so it counts for all of a round's samples. A wait strikes only one of them.
    """
    slowness = [
        max(one.probe_ms for one in of_round) / of_round[0].on_a_core
        for of_round in zip(samples, *rivals, strict=True)
    ]
    most = SLOWER * sorted(slowness)[:ENOUGH_SAMPLES][-1]
    return [sample for sample, value in zip(samples, slowness, strict=True) if value <= most]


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
        self._call = call
        self._device = device
        self._flush = flush
        self._host = host
        self._mode = mode
        self._count = 1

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
        self._count = 1 if self._flush else math.ceil(pace.sample_ms / call_ms)
        return None

    def sample(self) -> float:
        with self._mode():
            self._host.begin()
            if self._flush:
                self._flush()
            total = elapsed_ms(self._one_call, self._count, self._device)
            self.samples.append(self._host.end(max(total, RESOLUTION_MS) / self._count))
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

    def time(self, *rivals: "EagerCalls") -> EagerTime:
        kept = undisturbed(self.samples, *(rival.samples for rival in rivals))
        return eager_time(kept, self._count)

    def _one_call(self) -> None:
        self.results = ()  # Its memory is free for the next call, as it would be in a model.
        self.results = self._call()


def sample_interleaved(rivals: Sequence[EagerCalls], rule: StoppingRule) -> list[EagerTime]:
    """One sample of each after another, so that all meet the same host."""
    for calls in rivals:
        calls.warm_up(rule.limit_s / len(rivals) / 2)
        calls.samples.clear()
    collect(
        lambda: statistics.geometric_mean(calls.sample_after_rival() for calls in rivals),
        rule,
        is_crowded_out=lambda: any(calls.is_crowded_out() for calls in rivals),
    )
    return [calls.time(*rivals) for calls in rivals]
