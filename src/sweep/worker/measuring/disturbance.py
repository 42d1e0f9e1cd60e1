"""Chooses the samples of `ms` that the host disturbed least."""

import math
import statistics
from collections.abc import Sequence

from sweep.worker.interval import ENOUGH_SAMPLES
from sweep.worker.measuring.host import SLOWER, Sample


def undisturbed(samples: Sequence[Sample]) -> list[Sample]:
    """Those for which the host was nearly as fast as for the best few, whatever their own time."""
    return [samples[i] for i in _near_the_best([s.probe_ms / s.on_a_core for s in samples])]


def undisturbed_together(rivals: Sequence[Sequence[Sample]]) -> list[tuple[list[Sample], float]]:
    """The same for interleaved points, each with its median time in the steadiest rounds.

    A slow core lasts, so it counts for the whole round. A wait strikes only one sample. A gate may
    allow a few percent, which a few rounds cannot resolve, so a quarter of them count as fast.
    """
    rounds = list(zip(*rivals, strict=True))
    probes = [max(sample.probe_ms for sample in one) for one in rounds]
    fast = sorted(probes)[len(probes) // 4]
    kept = []
    for own in rivals:
        slowness = [max(probe, fast) / s.on_a_core for probe, s in zip(probes, own, strict=True)]
        indices = _near_the_best(slowness)
        steadiest = (own[indices[i]].ms for i in _steadiest([rounds[i] for i in indices]))
        kept.append(([own[i] for i in indices], statistics.median(steadiest)))
    return kept


def _near_the_best(slowness: Sequence[float]) -> list[int]:
    most = SLOWER * sorted(slowness)[:ENOUGH_SAMPLES][-1]
    return [index for index, value in enumerate(slowness) if value <= most]


def _steadiest(rounds: Sequence[Sequence[Sample]]) -> list[int]:
    """The half in which the points' times have their most usual ratios.

    In the others the host changed within the round, which the probe after a sample often misses.
    """
    shares = []
    for one in rounds:
        level = statistics.geometric_mean(sample.ms for sample in one)
        shares.append([math.log(sample.ms / level) for sample in one])
    usual = [statistics.median(column) for column in zip(*shares, strict=True)]
    closest = sorted(range(len(rounds)), key=lambda index: math.dist(shares[index], usual))
    return closest[: max(len(rounds) // 2, ENOUGH_SAMPLES)]
