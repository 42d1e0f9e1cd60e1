"""Hyena's own parameters: their benches, their checks and their costs."""

import pytest
import torch

from support.long_conv import standing_in
from support.measuring import checked, make_bench, make_point, results_of
from support.planning import points
from support.tensor_errors import relative_error
from sweep.backends import choose_backend
from sweep.backends.hyena import state_bytes
from sweep.core.device import CARDS, GIB
from sweep.layers.hyena import filter as filter_module
from sweep.layers.hyena import wide
from sweep.ops.long_conv import step
from sweep.workloads import catalog
from sweep.workloads.hyena import reference
from sweep.workloads.shared import decode_bench

K = 2**10
H200 = CARDS["h200"]
GATED = {"form": "gated"}
VARIATIONS = [
    GATED | {"resolution": 300, "backward": True},
    GATED | {"data_dim": 2, "resolution": "9x20", "grid": "double", "cache_filter": True},
    GATED | {"data_dim": 3, "resolution": "3x8x5", "boundary": "circular", "backward": True},
    {"resolution": 101, "boundary": "circular", "grid": "double", "filter_width": 48},
    {"data_dim": 2, "resolution": "40x3", "filter_width": 8, "backward": True},
]


def chosen_backend(requested="auto", **chosen):
    params = make_point("hyena", **chosen).params
    return choose_backend("hyena", requested, params, H200.device, lambda _: None)


@pytest.mark.parametrize("chosen", VARIATIONS, ids=str)
@pytest.mark.parametrize("backend", ["torch_fft", "nvsubq"])
def test_both_layers_pass_their_whole_check_and_have_the_counted_weights(
    monkeypatch, backend, chosen
):
    if backend == "nvsubq":
        pytest.importorskip("nvsubquadratic")
    monkeypatch.setattr(reference, "piece_elements", lambda _: 500)
    point = make_point("hyena", backend, dtype="fp32", **chosen)
    bench = make_bench(point)
    row, warnings = checked(bench)
    assert (row["status"], row["checked"], warnings) == ("ok", "full", []), row["detail"]
    assert 0 < row["rel_err"] < 1e-4
    assert catalog.weights(point) == sum(weight.numel() for weight in bench.layer.parameters())


def test_the_gated_peer_gets_our_weights_and_stays_within_its_limit_in_bf16():
    pytest.importorskip("nvsubquadratic")
    chosen = GATED | {"data_dim": 2, "resolution": 48, "backward": True}
    ours, peer = (
        make_bench(make_point("hyena", name, **chosen)) for name in ("torch_fft", "nvsubq")
    )
    assert relative_error(results_of(peer)[0], results_of(ours)[0]) < 0.05
    assert checked(peer)[0]["status"] == "ok"


def without_gain(norm, x):
    return x * (x.square().mean(-1, True) + norm.eps).rsqrt()


@pytest.mark.parametrize(
    "fault", ["pixelhyena_norm", "output_norm", "no bounds", "one width", "no circle"]
)
def test_a_layer_that_ignores_a_weight_or_the_boundary_is_a_mismatch(monkeypatch, fault):
    chosen = GATED | {"data_dim": 2, "resolution": 24, "boundary": "circular"}
    assert checked(make_bench(make_point("hyena", **chosen)))[0]["status"] == "ok"
    bench, sound = make_bench(make_point("hyena", **chosen)), filter_module.bounded
    if fault.endswith("norm"):
        norm = getattr(bench.layer.mixer, fault)
        assert isinstance(norm, wide.RMSNorm)
        norm.forward = lambda x: without_gain(norm, x)
    elif fault == "no circle":
        monkeypatch.setattr(filter_module, "periodic", lambda h, *_: h)
    elif fault == "no bounds":
        monkeypatch.setattr(filter_module, "bounded", lambda std, _: std)
    else:
        monkeypatch.setattr(filter_module, "bounded", lambda std, b: sound(std[[0, 0]], b))
    assert checked(bench)[0]["status"] == "mismatch"


def test_a_row_says_where_pytorch_runs_around_the_convolution():
    with standing_in():
        fused, other = (
            make_bench(make_point("hyena", "native_tiled", filter_width=width)).columns()
            for width in (32, 64)
        )
    assert (fused["short_conv"], other["short_conv"]) == ("fused", "native")
    assert ["PyTorch around" in row["variant"] for row in (fused, other)] == [False, True]


def test_the_choice_knows_what_is_fused_and_how_far_a_circle_reaches():
    assert chosen_backend().backend == "native_tiled"
    assert chosen_backend(filter_width=64).backend == "native_fused"
    long = {"resolution": 20 * K, "filter_width": 64}
    assert chosen_backend(**long).backend == "native_fused"
    assert chosen_backend(**long, boundary="circular").backend == "native_tiled"
    assert (
        "first token would see the last" in chosen_backend(boundary="circular", causal=True).detail
    )
    assert "3 or more taps" in chosen_backend("nvsubq", data_dim=2, resolution="2x9").detail
    assert "no step" in chosen_backend("nvsubq", decode=True).detail


@pytest.mark.parametrize("experiment", ["hyena_training", "hyena_vision"])
def test_an_h200_can_run_every_point_of_the_experiment(workdir, experiment):
    for point in points(f"+experiment={experiment}"):
        found = (point.workload, point.requested, point.params, H200.device, lambda _: None)
        backend = choose_backend(*found).backend
        estimate = catalog.estimate(point.workload, backend, point.params, H200)
        assert estimate.mem_gb < H200.device.memory_gb / 2


@pytest.mark.parametrize("grid", ["single", "double"])
def test_a_gated_step_passes_its_check_with_the_state_that_was_planned(monkeypatch, grid):
    monkeypatch.setattr(decode_bench, "piece_elements", lambda _: 800)
    point = make_point("hyena", decode=True, resolution=700, batch_size=3, grid=grid, **GATED)
    bench = make_bench(point)
    row, warnings = checked(bench)
    assert (row["status"], warnings) == ("ok", []), row["detail"]
    assert bench.columns()["state_gb"] == state_bytes(point.params) / GIB


@pytest.fixture(scope="module")
def after_256k():
    bench = make_bench(make_point("hyena", decode=True, resolution=256 * K, hidden_dim=16))
    assert checked(bench)[0]["status"] == "ok"
    return bench


@pytest.mark.parametrize(
    "spoil",
    [
        lambda taps: torch.cat([taps[:1], taps[1:].roll(1, 0)]),
        lambda taps: taps.index_fill(0, torch.tensor(0), 0),
        lambda taps: taps.index_fill(0, torch.arange(len(taps))[-len(taps) // 64 :], 0),
    ],
    ids=["shifted by one", "no new token", "no far taps"],
)
def test_a_faulty_step_is_a_mismatch(after_256k, monkeypatch, spoil):
    sound = step.last_output
    monkeypatch.setattr(step, "last_output", lambda u, taps, length: sound(u, spoil(taps), length))
    assert checked(after_256k)[0]["status"] == "mismatch"


@pytest.mark.parametrize("backward", [False, True])
def test_a_cached_filter_saves_work_only_where_it_is_not_trained(backward):
    usual, cached = (
        catalog.SPECS["hyena"].work(make_point("hyena", backward=backward, cache_filter=on).params)
        for on in (False, True)
    )
    assert (cached.flops < usual.flops) is not backward
