"""The options by themselves. test_from_nvsubquadratic.py holds each to the peer's definition."""

import copy

import pytest
import torch

from support.long_conv import placed, running
from support.tensor_errors import relative_error
from sweep.layers import Hyena
from sweep.workloads.shared.mixer_bench import without_tf32

GATED = {"key_gate": "silu", "value_gate": "sigmoid", "qk_norm": "l2", "mask": "gaussian"}
GATED |= {"inner_norm": "rms", "output_norm": "rms"}
COMBINATIONS = [
    ((40,), {"form": "gated", "short_conv_bias": True, "qkv_bias": True, "out_bias": True}),
    ((33,), {"boundary": "circular", "qk_norm": "layer", "mask": "exponential"}),
    ((7, 10), {"boundary": ["zero", "circular"], "grid": "double", "form": "gated"}),
    ((6, 5), {"inner_norm": "group", "norm_groups": 2, "filter_step": 0.1, "filter_bias": False}),
    ((3, 4, 5), {"inner_norm": "none", "filter_depth": 1, "filter_embedding_width": 6}),
]


def results(layer, x):
    y = layer(x)
    slope = torch.arange(y.numel(), device=y.device).view(y.shape).sin().to(y.dtype)
    return [y, *torch.autograd.grad(y, [x, *layer.parameters()], slope)]


def example(extents, options, device="cpu", **more):
    torch.manual_seed(0)
    layer = Hyena(6, len(extents), **options, **more).to(device)
    return layer, torch.randn(2, *extents, 6, device=device, requires_grad=True)


@pytest.mark.parametrize(
    "target",
    [
        placed("auto", on_gpu=False),
        placed("auto", on_gpu=True),
        placed("native_tiled", on_gpu=True),
    ],
)
@pytest.mark.parametrize(("extents", "options"), COMBINATIONS, ids=str)
def test_every_combination_trains_each_weight_as_in_float64(target, extents, options):
    with running(*target) as (device, backend), without_tf32():
        layer, x = example(extents, options, device, backend=backend)
        got = results(layer, x)
        layer.backend = "torch_fft"
        expected = results(layer.double(), x.double())
    assert all(gradient.abs().max() > 0 for gradient in expected)
    assert max(map(relative_error, got, expected)) < 1e-4


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("extents", "options"), COMBINATIONS[2:4], ids=str)
def test_a_combination_trains_as_one_compiled_graph(device, extents, options):
    torch.compiler.reset()
    layer, x = example(extents, options, device)
    compiler = "inductor" if device == "cuda" else "eager"
    with without_tf32():
        got = results(torch.compile(layer, fullgraph=True, backend=compiler), x)
        assert max(map(relative_error, got, results(layer, x))) < 1e-4


@pytest.mark.parametrize("held", [False, True], ids=["autocast", "held in bf16"])
@pytest.mark.parametrize(("extents", "options"), COMBINATIONS, ids=str)
def test_a_combination_runs_in_bf16(extents, options, held):
    layer, x = example(extents, options)
    layer, x = (layer.bfloat16(), x.bfloat16()) if held else (layer, x)
    with torch.autocast("cpu", torch.bfloat16, enabled=not held):
        y = layer(x)
    assert y.dtype == torch.bfloat16
    assert relative_error(y, layer.double()(x.double())) < 2e-2


def test_a_module_from_elsewhere_is_called_in_the_dtype_of_its_weights():
    layer, x = example((20,), {})
    layer.mixer.pixelhyena_norm = torch.nn.RMSNorm(6)
    layer.mixer.global_conv.kernel.out_linear = torch.nn.Linear(32, 6)
    y = layer.bfloat16()(x.bfloat16())
    assert relative_error(y, layer.double()(x.bfloat16().double())) < 2e-2


@pytest.mark.parametrize(
    ("options", "form"),
    [
        ({}, "plain"),
        ({"grid": "double", "boundary": ["zero", "zero"], "inner_norm": "layer"}, "plain"),
        ({"form": "gated"}, "gated"),
        (GATED, "gated"),
        ({"form": "gated", "mask": "none"}, None),
        ({"form": "gated", "filter_step": 0.1, "mask_bounds": (0.1, 1)}, "gated"),
        ({"boundary": ["zero", "circular"]}, None),
        ({"filter_width": 64}, None),
        ({"out_bias": True}, None),
    ],
    ids=str,
)
def test_exact_form_tells_whether_the_options_are_those_of_a_form(options, form):
    assert Hyena(4, 2, **options).exact_form == form


@pytest.mark.parametrize(("data_dim", "total"), [(1, 202.54694), (2, -332.73831), (3, -211.04145)])
def test_a_seed_gives_the_weights_that_it_gave_in_the_first_release(data_dim, total):
    torch.manual_seed(0)
    weights = Hyena(8, data_dim).state_dict().values()
    found = sum(place * weight.double().sum().item() for place, weight in enumerate(weights, 1))
    assert found == pytest.approx(total, abs=1e-3)


@pytest.mark.parametrize(("extents", "options"), COMBINATIONS, ids=str)
def test_resetting_each_module_draws_what_building_draws(extents, options):
    with torch.device("meta"):
        layer, x = example(extents, options, "meta", cache_filter=True)
    with torch.no_grad():
        assert layer(x).shape == x.shape
    torch.manual_seed(0)
    layer.to_empty(device="cpu").apply(lambda part: getattr(part, "reset_parameters", int)())
    torch.testing.assert_close(layer.state_dict(), example(extents, options)[0].state_dict())
    assert not [*layer.buffers()]


@torch.no_grad()
def test_round_a_circle_the_output_turns_with_the_input():
    layer, x = example((8, 9), {"boundary": ["circular", "zero"], "grid": "double"})
    layer.mixer.short_conv = torch.nn.Identity()  # It pads with zeros.
    assert relative_error(layer(x.roll(3, 1)), layer(x).roll(3, 1)) < 1e-5
    assert relative_error(layer(x.roll(3, 2)), layer(x).roll(3, 2)) > 0.1


@torch.no_grad()
def test_with_a_fixed_step_a_shorter_input_has_the_start_of_the_same_filter():
    for step, is_start in ((0.02, True), (None, False)):
        layer, x = example((50,), {"form": "gated", "grid": "double", "filter_step": step})
        assert (relative_error(layer(x[:, :20]), layer(x)[:, :20]) < 1e-5) is is_start


def test_a_width_beyond_its_bounds_counts_as_the_bound_and_keeps_its_gradient():
    layer, x = example((21,), {"form": "gated"})
    at_bounds = copy.deepcopy(layer)
    layer.mixer.global_conv.mask.std_param.data[0, :2] = torch.tensor([-1, 9])
    at_bounds.mixer.global_conv.mask.std_param.data[0, :2] = torch.tensor([0.046599, 3.12216])
    assert max(map(relative_error, results(layer, x), results(at_bounds, x))) < 1e-3
    assert layer.mixer.global_conv.mask.std_param[0, 0] == -1


@torch.no_grad()
def test_a_cached_filter_follows_the_mask():
    layer, x = example((20,), {"form": "gated"}, cache_filter=True)
    layer(x)
    layer.mixer.global_conv.mask.std_param.data.mul_(2)
    assert torch.equal(layer(x), copy.deepcopy(layer)(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "vit5"}, "form must be 'plain' or 'gated', not 'vit5'"),
        ({"key_gate": "swish"}, "key_gate must be 'none', 'silu'"),
        ({"output_norm": True}, "output_norm must be 'none', 'layer', 'rms', 'group' or 'l2'"),
        ({"boundary": ["zero", "zero"]}, "for each of the 1 axes"),
        ({"boundary": "circular", "causal": True}, "causal=True needs boundary='zero'"),
        ({"filter_width": 0}, "filter_width must be a positive integer"),
        ({"filter_step": [0.1, 0.1]}, r"filter_step must be 1 positive number\(s\)"),
        ({"norm_eps": -1}, "norm_eps must be a positive number, not -1"),
        ({"norm_groups": 2}, "norm_groups is for a norm that is 'group'"),
        ({"inner_norm": "group", "norm_groups": 3}, r"norm_groups \(3\) must divide"),
        ({"mask_bounds": (0.1, 1)}, "mask_bounds are .* of mask='gaussian'"),
        ({"form": "gated", "mask_bounds": (1, 0.1)}, "the least and the greatest"),
    ],
    ids=str,
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        Hyena(4, 1, **options)
