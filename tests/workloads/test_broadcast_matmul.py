import pytest
import torch

from support.measuring import CPU, checked, make_bench, make_point, measure, results_of
from support.planning import experiment
from sweep.backends import choose_backend
from sweep.core.device import CARDS, GIB
from sweep.worker.measuring.measurer import Measurer
from sweep.worker.measuring.observation import Observation
from sweep.worker.skipping import SkipPolicy
from sweep.workloads import catalog


def point(backend, m=70, k=40, n=128, **chosen):
    return make_point("broadcast_matmul", backend, m=m, k=k, n=n, **chosen)


@pytest.mark.parametrize(
    ("backend", "n"),
    [("torch", 128), ("matmul", 37), pytest.param("lowered", 128, marks=pytest.mark.slow)],
)
def test_a_plain_backend_passes_the_whole_check(backend, n):
    row, warnings = checked(make_bench(point(backend, n=n)))
    assert (row["status"], row["checked"], warnings) == ("ok", "full", []), row["detail"]
    assert 0 < row["rel_err"] < 5e-3


def test_one_block_that_lacks_a_few_products_is_a_mismatch(monkeypatch):
    monkeypatch.setattr("sweep.workloads.broadcast_matmul.reference.piece_elements", lambda _: 9**5)
    bench = make_bench(point("matmul", m=128, k=128, n=2048))
    (y,) = results_of(bench)
    y = y.clone()
    y[64:, 128:192] -= bench.a[64:, :1] @ bench.b[:1, 128:192]
    row, _ = checked(bench, (y,))
    assert row["status"] == "mismatch" and row["rel_err"] < 2e-2
    assert "rows 64 to 127 of the 64-column strip 2" in row["detail"]


def test_lowered_is_an_error_where_the_pass_does_not_fire(monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda form, **_: form)
    with pytest.raises(RuntimeError, match="did not rewrite the product: it saw no graph"):
        make_bench(point("lowered"))


def test_eager_takes_the_memory_that_was_estimated():
    eager = point("torch")
    bench = make_bench(eager)
    with bench.mode():
        rise = Observation(bench.call, CPU, traced=False).memory_rise()
    estimate = catalog.estimate("broadcast_matmul", "torch", eager.params, CARDS["cpu"])
    assert (bench.a.nbytes + bench.b.nbytes + rise) / GIB == pytest.approx(estimate.mem_gb, rel=0.1)


def test_the_experiment_skips_only_the_products_that_a_card_cannot_hold(workdir):
    plan = experiment("+experiment=broadcast_matmul").plan
    skipping = SkipPolicy(plan, CARDS["h100"].device, budget_s=60)
    skipped = [
        (p.series, p.params["m"])
        for p in plan.points
        if skipping.columns(p, p.requested, {}).get("status") == "skipped"
    ]
    assert len(plan.points) == 30 and skipped == [("eager", 4096), ("eager", 8192)]


@pytest.mark.parametrize(
    ("card", "k", "reason"),
    [
        ("h200", 64, None),
        ("h200", 60, "needs k and n to be multiples of 8"),
        ("gb200", 64, "needs compute capability 9.0"),
        ("cpu", 64, "needs an NVIDIA GPU"),
    ],
)
def test_native_is_for_hopper_and_aligned_rows(card, k, reason):
    params = point("native", k=k).params
    choice = choose_backend(
        "broadcast_matmul", "native", params, CARDS[card].device, lambda _: None
    )
    expected = [(reason, "unsupported")] if reason else []
    assert [(r.reason, r.status) for r in choice.rejected] == expected


@pytest.mark.gpu
def test_on_a_card_each_row_shows_the_kernel_that_it_stands_for():
    if torch.cuda.get_device_capability()[0] != 9:
        pytest.skip("needs Hopper")
    measurer = Measurer(torch.device("cuda"))
    rows = {
        backend: measure(measurer, point(backend, 1024, 1024, 1024))
        for backend in ("native", "lowered", "matmul")
    }
    assert all(row["status"] == "ok" and row["device_ms"] for row in rows.values())
    assert rows["native"]["kernels"] == ["broadcast_matmul_tma"] and rows["native"]["variant"]
    assert set(rows["lowered"]["kernels"]) == set(rows["matmul"]["kernels"])
