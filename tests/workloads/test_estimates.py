import pytest

from support.measuring import CPU, make_bench, make_point
from sweep.core.device import CARDS, GIB
from sweep.worker.measuring.observation import Observation
from sweep.workloads.catalog import SPECS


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
    estimate = SPECS[workload].costs.estimate(point.params, point.requested, CARDS["cpu"])
    assert 0.2 < peak / GIB / estimate.mem_gb < 1.5
