"""The workload `causal_conv1d` passes right results, and finds wrong ones."""

import pytest

from support.measuring import checked, make_bench, make_point, results_of
from sweep.workloads.causal_conv1d import reference


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(reference, "piece_elements", lambda _: 16 * 50)


def bench_of(backend="torch", **chosen):
    settings = {"resolution": 301, "batch_size": 2, "backward": True} | chosen
    return make_bench(make_point("causal_conv1d", backend, **settings))


@pytest.mark.parametrize(("resolution", "kernel_size"), [(1, 4), (2, 4), (301, 2), (301, 4)])
def test_the_reference_agrees_with_torch(resolution, kernel_size):
    columns, _ = checked(bench_of(dtype="fp32", resolution=resolution, kernel_size=kernel_size))
    assert (columns["status"], columns["checked"]) == ("ok", "full")
    assert columns["rel_err"] < 1e-6


def test_native_passes_in_bf16(emulator):
    assert checked(bench_of("native"))[0]["status"] == "ok"


@pytest.mark.parametrize(
    ("result", "subject"),
    [(0, "the output"), (1, "the input's gradient"), (2, "weight and"), (3, "weight and")],
)
def test_one_lost_token_or_tap_is_a_mismatch(result, subject):
    bench = bench_of()
    results = results_of(bench)
    results[result][..., -1] = 0
    columns, _ = checked(bench, results)
    assert columns["status"] == "mismatch"
    assert subject in columns["detail"]
