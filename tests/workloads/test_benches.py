import pytest
import torch

from support.measuring import checked, make_bench, make_point, results_of
from support.tensor_errors import relative_error
from sweep.workloads.hyena.reference import long_filter

MIXERS = ["hyena", "attention", "mamba"]
VARIATIONS = [
    {"resolution": 300},
    {"resolution": 1},
    {"data_dim": 2, "resolution": 13, "batch_size": 2},
    {"data_dim": 3, "resolution": 6, "hidden_dim": 12, "dtype": "fp32"},
    {"resolution": 200, "causal": True, "dtype": "fp16"},
    {"resolution": 200, "causal": False, "dtype": "fp32", "backward": True},
    {"data_dim": 2, "resolution": 12, "backward": True},
]


@pytest.fixture
def peer():
    return pytest.importorskip("nvsubquadratic.ops.fftconv")


@pytest.mark.parametrize("chosen", VARIATIONS, ids=str)
@pytest.mark.parametrize("workload", MIXERS)
def test_a_correct_layer_passes_its_whole_check(workload, chosen):
    row, warnings = checked(make_bench(make_point(workload, **chosen)))
    assert (row["status"], row["checked"], warnings) == ("ok", "full", []), row["detail"]
    assert 0 < row["rel_err"] < (1e-4 if chosen.get("dtype") == "fp32" else 2e-2)


@pytest.mark.parametrize("chosen", [{"grid": "double"}, {"cache_filter": True}], ids=str)
@pytest.mark.parametrize("data_dim", [1, 2])
def test_hyena_passes_on_the_double_grid_and_with_a_cached_filter(data_dim, chosen):
    row, warnings = checked(make_bench(make_point("hyena", data_dim=data_dim, **chosen)))
    assert (row["status"], warnings) == ("ok", []), row["detail"]


def test_long_attention_is_checked_at_samples_with_its_gradients():
    point = make_point("attention", resolution=6000, dtype="fp32", causal=True, backward=True)
    row, warnings = checked(make_bench(point))
    assert (row["status"], row["checked"], warnings) == ("ok", "sampled", []), row["detail"]


@pytest.mark.parametrize("workload", MIXERS)
def test_a_call_takes_an_fp32_input_and_computes_in_the_points_dtype(workload):
    bench = make_bench(make_point(workload, data_dim=2, resolution=5, batch_size=3, dtype="fp16"))
    (y,) = results_of(bench)
    assert (bench.x.dtype, y.dtype, y.shape) == (torch.float32, torch.float16, (3, 5, 5, 8))


def test_a_backward_call_returns_the_gradient_of_the_input_and_of_every_weight():
    bench = make_bench(make_point("mamba", backward=True))
    _, *gradients = results_of(bench)
    assert [g.shape for g in gradients] == [t.shape for t in (bench.x, *bench.layer.parameters())]


def test_the_filters_scale_follows_the_resolution():
    def size(resolution):
        layer = make_bench(make_point("hyena", data_dim=2, resolution=resolution)).layer
        return layer.mixer.global_conv.kernel.out_linear.weight.norm().item()

    assert size(16) == pytest.approx(4 * size(64))


@pytest.mark.parametrize(("data_dim", "resolution"), [(1, 4096), (2, 64), (3, 16)])
def test_the_filter_of_the_second_check_is_white(data_dim, resolution):
    bench = make_bench(make_point("hyena", data_dim=data_dim, resolution=resolution))
    checked(bench)
    h = long_filter(bench.layer.state_dict(), [resolution // 2] * data_dim, causal=False)
    h = h - h.mean(tuple(range(1, h.ndim)), keepdim=True)
    for axis in range(1, h.ndim):
        assert relative_error(h.roll(1, axis), h) == pytest.approx(2**0.5, abs=0.1)


@pytest.mark.parametrize(
    "chosen",
    [
        {},
        {"causal": False},
        {"grid": "double", "cache_filter": True},
        {"data_dim": 2, "resolution": 9, "backward": True},
        {"data_dim": 3, "resolution": 6},
    ],
    ids=str,
)
def test_the_peer_gets_our_weights_and_input_and_computes_the_same(peer, chosen):
    ours, theirs = (
        results_of(make_bench(make_point("hyena", backend, dtype="fp32", **chosen)))[0]
        for backend in ("torch_fft", "nvsubq")
    )
    assert relative_error(theirs, ours) < 1e-4


def test_the_peers_rounded_coordinates_give_a_warning_and_not_a_mismatch(peer):
    row, warnings = checked(make_bench(make_point("hyena", "nvsubq", resolution=2**14)))
    assert (row["status"], [w.kind for w in warnings]) == ("ok", ["inexact"])
    assert 2e-2 < row["rel_err"] < 1e-1


def test_the_peers_switch_follows_the_parameter_compile(peer):
    for compiled in (True, False):
        make_bench(make_point("hyena", "nvsubq", compile=compiled))
        assert peer.COMPILE_COMPATIBLE is compiled


def test_with_a_cached_filter_the_peer_does_not_run_its_network(peer):
    bench = make_bench(make_point("hyena", "nvsubq", cache_filter=True))
    runs = []
    bench.layer.mixer.global_conv.kernel.out_linear.register_forward_hook(lambda *_: runs.append(1))
    results_of(bench)
    assert runs == []
