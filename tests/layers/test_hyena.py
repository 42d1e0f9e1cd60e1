import copy
import math

import pytest
import torch

from support.backends import implement
from support.long_conv import placed, running, standing_in
from support.measuring import make_bench, make_point
from support.tensor_errors import relative_error, worst_window_error
from sweep.backends import BackendError
from sweep.layers import Hyena
from sweep.layers.hyena.filter import FilterNetwork
from sweep.layers.hyena.filter_cache import FilterCache
from sweep.layers.hyena.whole import weights_of
from sweep.ops.hyena.filter import first_taps
from sweep.ops.hyena.op import WholeLayer
from sweep.ops.hyena.pytorch import grid_radii
from sweep.workloads.shared.mixer_bench import without_tf32

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def test_a_causal_layer_sees_no_later_token_and_another_does():
    x = torch.randn(1, 40, 4, dtype=torch.float64)
    changed = x.clone()
    changed[:, 30:] += 1
    causal, two_sided = Hyena(4, 1).double(), Hyena(4, 1, causal=False).double()
    assert relative_error(causal(changed)[:, :30], causal(x)[:, :30]) < 1e-12
    assert relative_error(two_sided(changed)[:, :30], two_sided(x)[:, :30]) > 1e-2


def output_and_gradients(layer, x, upstream):
    y = layer(x)
    return [y, *torch.autograd.grad(y, [x, *layer.parameters()], upstream.to(y.dtype))]


@pytest.mark.parametrize(
    "target",
    [
        placed("native_tiled", on_gpu=True),
        *(
            placed(backend, on_gpu=on_gpu)
            for backend in ("native_cufft", "subq_auto", "auto")
            for on_gpu in (False, True)
        ),
    ],
)
@pytest.mark.parametrize(
    ("extents", "settings"),
    [
        ((40,), {}),
        ((40,), {"causal": False, "grid": "double"}),
        ((9, 12), {"grid": "double"}),
        ((3, 70), {}),
        ((4, 5, 3), {}),
    ],
    ids=str,
)
def test_it_trains_on_every_backend_as_in_float64(target, extents, settings):
    torch.manual_seed(0)
    with running(*target) as (device, backend), without_tf32():
        layer = Hyena(5, len(extents), backend=backend, **settings).to(device)
        x, upstream = torch.randn(2, 2, *extents, 5, device=device)
        got = output_and_gradients(layer, x.requires_grad_(), upstream)
        layer.backend = "torch_fft"
        expected = output_and_gradients(layer.double(), x.double(), upstream)
    assert max(map(relative_error, got, expected)) < 1e-4


@pytest.mark.gpu
def test_it_trains_as_one_compiled_graph():
    torch.manual_seed(0)
    torch.compiler.reset()
    layer = Hyena(5, 1).cuda()
    x, upstream = torch.randn(2, 2, 40, 5, device="cuda")
    with without_tf32():
        got = output_and_gradients(
            torch.compile(layer, fullgraph=True), x.requires_grad_(), upstream
        )
        expected = output_and_gradients(layer.double(), x.double(), upstream)
    assert max(map(relative_error, got, expected)) < 1e-4


@torch.no_grad()
def test_forward_mode_keeps_the_layer_off_kernels_that_would_drop_the_tangent():
    layer = Hyena(4, 1)
    x, tangent = torch.randn(2, 1, 20, 4)
    _, expected = torch.func.jvp(layer, (x,), (tangent,))
    with standing_in():
        assert torch.equal(torch.func.jvp(layer, (x,), (tangent,))[1], expected)


def test_the_short_conv_runs_on_its_backend_where_it_is_causal(emulator):
    torch.manual_seed(0)
    layer = Hyena(4, 1, backend="torch_fft", short_conv_backend="native")
    x, upstream = torch.randn(2, 2, 40, 4)
    with torch.profiler.profile() as profile:
        got = output_and_gradients(layer, x.requires_grad_(), upstream)
    assert "seqsweep::causal_conv1d_gradients_into" in {event.name for event in profile.events()}
    layer.short_conv_backend = "torch"
    assert max(map(relative_error, got, output_and_gradients(layer, x, upstream))) < 1e-5


@pytest.mark.parametrize(
    ("backend", "chosen", "short_conv"),
    [
        ("native_cufft", {}, "native"),
        ("native_cufft", {"backward": True}, "native"),
        ("subq_ops", {}, "native"),
        ("subq_ops", {"data_dim": 2}, "torch"),
        ("torch_fft", {"short_conv_backend": "auto"}, "native"),
    ],
    ids=str,
)
def test_a_row_names_the_short_conv_that_runs(backend, chosen, short_conv):
    point = make_point("hyena", backend, **{"short_conv_backend": "native"} | chosen)
    with standing_in():
        assert make_bench(point).columns()["short_conv"] == short_conv


def test_a_short_conv_that_cannot_run_is_refused_and_an_unknown_one_is_named():
    with pytest.raises(BackendError, match="native: needs an NVIDIA GPU") as refusal:
        make_bench(make_point("hyena", short_conv_backend="native"))
    assert refusal.value.status == "unsupported"
    with pytest.raises(ValueError, match="Did you mean native"):
        Hyena(4, 1, short_conv_backend="nativ")


def test_autocast_keeps_the_filters_coordinates_apart():
    torch.manual_seed(0)
    layer, x = Hyena(8, 1), torch.randn(1, 2**14, 8)
    with torch.inference_mode():
        with torch.autocast("cpu", torch.bfloat16):
            y = layer(x)
        assert worst_window_error(y, layer(x)) < 2e-2


@torch.inference_mode()
def test_the_start_of_a_long_causal_output_is_not_lost_in_the_rounding_of_its_end():
    torch.manual_seed(0)
    layer, x = Hyena(2, 1), torch.randn(1, 2**19, 2)
    layer.mixer.pixelhyena_norm.bias.fill_(1)
    layer.mixer.global_conv.kernel.out_linear.weight.mul_(2**-9)
    layer.mixer.global_conv.kernel.out_linear.bias.fill_(2**-7)
    assert worst_window_error(layer(x), layer.double()(x.double())) < 1e-4


@pytest.mark.parametrize("grid", ["single", "double"])
def test_the_start_of_a_causal_filter_can_be_generated_on_its_own(grid):
    layer = Hyena(4, 1, form="gated", mask_bounds=(1e-3, 1e3))
    conv, network = layer.mixer.global_conv, weights_of(layer)[1]

    def taps(radii):
        return conv.taps(conv.axes(radii, True, conv.shortcut), radii)

    whole = taps(grid_radii((1000,), grid))
    start = first_taps(network, 1000, grid, 90)
    network.embed_weight.data, network.std.data = start.embed_weight, start.std
    assert relative_error(taps(grid_radii((90,), "double")), whole[:90]) < 1e-5


def test_initial_weights_fill_the_peers_ranges():
    weights = weights_of(Hyena(256, 2))[1].listed()
    later = math.sqrt(6 / 32)
    bounds = [10 * math.pi, 0, later, 0, later, 0, later, 0, 1 / 16]
    for weight, bound in zip(weights, bounds, strict=True):
        assert 0.7 * bound <= weight.abs().max() <= bound


@pytest.fixture
def generated(monkeypatch):
    """One entry for each time that a layer generates a filter of its own."""
    calls = []

    def counting(generate):
        return lambda *arguments: calls.append(generate) or generate(*arguments)

    monkeypatch.setattr(FilterNetwork, "forward", counting(FilterNetwork.forward))
    return calls


def test_an_export_generates_the_filter_and_leaves_the_cache_alone(monkeypatch):
    layer, x = Hyena(4, 1, cache_filter=True).requires_grad_(False), torch.randn(1, 20, 4)
    expected = layer(x)
    monkeypatch.setattr(FilterCache, "get", None)
    torch.testing.assert_close(torch.export.export(layer, (x,)).module()(x), expected)


def uncached(layer, x):
    fresh = copy.deepcopy(layer)
    fresh.cache_filter = False
    return fresh(x)


@pytest.mark.parametrize(("cache_filter", "count"), [(False, 3), (True, 1)])
def test_the_filter_is_generated_on_every_call_unless_it_is_cached(cache_filter, count, generated):
    with torch.inference_mode():
        layer = Hyena(4, 2, cache_filter=cache_filter)
        for _ in range(3):
            layer(torch.randn(1, 5, 6, 4))
    assert len(generated) == count


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.mixer.global_conv.kernel.out_linear.weight.mul_(2),
        lambda layer: layer.mixer.global_conv.kernel.hidden_linears[0].bias.data.add_(1),
        lambda layer: layer.mixer.global_conv.shortcut.data.add_(1),
        lambda layer: layer.load_state_dict(Hyena(4, 1).state_dict()),
    ],
    ids=["in place", "through data", "shortcut", "checkpoint"],
)
@torch.no_grad()
def test_a_cached_filter_follows_the_weights_and_the_extents(device, change):
    layer, x = Hyena(4, 1, cache_filter=True).to(device), torch.randn(1, 20, 4, device=device)
    layer(x)
    change(layer)
    assert relative_error(layer(x), uncached(layer, x)) < 1e-6
    assert relative_error(layer(x[:, :9]), uncached(layer, x[:, :9])) < 1e-6


@torch.no_grad()
def test_a_filter_cached_for_one_backend_is_not_handed_to_another(monkeypatch):
    for mark, name in enumerate(("native_tiled", "native_cufft")):
        whole = WholeLayer(
            forward=lambda x, weights, network, h, *_: h,
            filter=lambda *_, mark=mark: torch.tensor(mark),
            train=None,
        )
        implement(monkeypatch, "hyena", name, whole)
    layer, x = Hyena(4, 1, cache_filter=True, backend="native_tiled"), torch.randn(1, 20, 4)
    with standing_in():
        assert layer(x) == 0
        layer.backend = "native_cufft"
        assert layer(x) == 1


def test_a_caching_layer_still_trains_its_filter():
    layer, x = Hyena(4, 1, cache_filter=True), torch.randn(1, 20, 4)
    with torch.inference_mode():
        layer(x)
    layer(x).sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in layer.parameters())
