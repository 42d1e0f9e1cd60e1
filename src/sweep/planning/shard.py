"""Deals points out to workers by estimated time."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sweep.core.gate import Gate
from sweep.core.launch import Shard
from sweep.planning.forecast import Forecast
from sweep.worker.rivals import LONGEST_MS, rival_groups


def shard(
    forecasts: Sequence[Forecast], attempts: Mapping[str, int], slots: int, gates: Sequence[Gate]
) -> list[Shard]:
    """The longest work goes first, each time to the emptiest shard.

    A point that takes minutes thus gets a shard to itself, and the rest share the others.
    """
    bundles = sorted(_with_rivals(list(_bundles(forecasts)), gates), key=_seconds, reverse=True)
    worth_a_worker = max(1, sum(_seconds(bundle) > 0 for bundle in bundles))
    shards: list[list[Forecast]] = [[] for _ in range(min(slots, worth_a_worker, len(bundles)))]
    loads = [(0.0, index) for index in range(len(shards))]
    for bundle in bundles:
        load, index = loads[0]
        shards[index] += bundle
        heapq.heapreplace(loads, (load + _seconds(bundle), index))
    return [
        Shard({f.point.id: attempts[f.point.id] for f in sorted(one, key=_size)}, _seconds(one))
        for one in shards
    ]


def _bundles(forecasts: Sequence[Forecast]) -> Iterator[list[Forecast]]:
    """The groups of points that must share a worker.

    Only a measured smaller point can show that a larger one is to be skipped. So those that may
    not fit stay behind the largest that should, and a curve without a cost model stays whole.
    """
    curves: dict[object, list[Forecast]] = defaultdict(list)
    for forecast in forecasts:
        curves[forecast.point.curve].append(forecast)
    for curve in curves.values():
        curve.sort(key=lambda forecast: (forecast.point.seq_len, _size(forecast)))
        sure = [i for i, f in enumerate(curve) if f.fits and f.estimate is not None]
        last = max(sure, default=0)
        yield from ([forecast] for forecast in curve[:last])
        yield curve[last:]


def _with_rivals(bundles: list[list[Forecast]], gates: Sequence[Gate]) -> Iterable[list[Forecast]]:
    """Joins the bundles of points that are interleaved, since one worker must hold them all."""
    short = [f.point for b in bundles for f in b if f.estimate and f.estimate.ms <= LONGEST_MS]
    homes = {f.point.id: index for index, bundle in enumerate(bundles) for f in bundle}
    for group in rival_groups(gates, short):
        first, *others = sorted({homes[point.id] for point in group})
        for other in others:
            homes |= {f.point.id: first for f in bundles[other]}
            bundles[first], bundles[other] = bundles[first] + bundles[other], []
    return filter(None, bundles)


def _seconds(forecasts: Sequence[Forecast]) -> float:
    return sum(forecast.seconds for forecast in forecasts)


def _size(forecast: Forecast) -> tuple[float, str, int]:
    """The points of a user's series stay together, since a worker starts a process for each."""
    point, estimate = forecast.point, forecast.estimate
    return (estimate.ms if estimate else 0.0, point.series if point.module else "", point.seq_len)
