import pytest

from support.measuring import CPU, make_bench, make_point
from sweep.core.device import CARDS, GIB
from sweep.worker.measuring.observation import Observation
from sweep.workloads import catalog


@pytest.mark.parametrize(
    ("workload", "chosen"),
    [
        ("hyena", {"resolution": 2**15}),
        ("hyena", {"data_dim": 2, "resolution": 96, "grid": "double"}),
        ("hyena", {"data_dim": 2, "resolution": 128, "backward": True}),
        ("hyena", {"data_dim": 3, "resolution": 16, "batch_size": 2}),
        ("attention", {"resolution": 256, "hidden_dim": 256, "batch_size": 8}),
        ("mamba", {"resolution": 2**13}),
    ],
    ids=str,
)
def test_a_cpu_point_takes_little_more_memory_than_was_estimated(workload, chosen):
    point = make_point(workload, **chosen)
    bench = make_bench(point)
    with bench.mode():
        peak = bench.x.nbytes + Observation(bench.call, CPU, traced=False).memory_rise()
    estimate = catalog.estimate(workload, point.requested, point.params, CARDS["cpu"])
    assert 0.2 < peak / GIB / estimate.mem_gb < 1.5


SMALL_HEADS, LARGE_HEADS = {"hidden_dim": 8, "num_heads": 2}, {"hidden_dim": 512, "num_heads": 4}


@pytest.mark.parametrize(
    ("card", "backend", "heads", "length", "ms"),
    [
        ("h200", "sdpa", SMALL_HEADS, 2**18, 89.8),
        ("h200", "sdpa", SMALL_HEADS, 2**20, 1411),
        ("h200", "sdpa", LARGE_HEADS, 2**16, 14.7),
        ("gb200", "sdpa", SMALL_HEADS, 2**20, 1047),
        ("gb200", "sdpa", SMALL_HEADS, 2**24, 268_000),
        ("gb200", "sdpa", LARGE_HEADS, 2**20, 1587),
        ("gb200", "fa4", LARGE_HEADS, 2**20, 2086),
        ("gb200", "flex", LARGE_HEADS, 2**20, 7299),
    ],
    ids=str,
)
def test_attention_is_estimated_near_its_known_times(card, backend, heads, length, ms):
    """Those of the GB200 are published in NVIDIA-BioNeMo/nvSubquadratic."""
    point = make_point("attention", backend, resolution=length, **heads)
    estimate = catalog.estimate("attention", backend, point.params, CARDS[card])
    assert 0.95 < estimate.ms / ms < 1.4
