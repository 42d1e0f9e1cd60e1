import copy

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from support.tensor_errors import relative_error
from sweep.backends import BackendError
from sweep.layers import Attention, Hyena, Mamba

LAYERS = {
    "hyena": lambda: Hyena(8, 2),
    "attention": lambda: Attention(8, 2, 2),
    "windowed_attention": lambda: Attention(8, 2, 2, num_kv_heads=1, window=3),
    "mamba": lambda: Mamba(8, headdim=8, backend="torch"),
}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(params=LAYERS)
def layer(request):
    torch.manual_seed(0)
    return LAYERS[request.param]()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_stays_near_float64_and_trains(layer, device, dtype):
    layer, x = layer.to(device), torch.randn(2, 5, 9, 8, device=device)
    with torch.autocast(device, dtype):
        y = layer(x)
    assert y.dtype == dtype
    assert relative_error(y, copy.deepcopy(layer).double()(x.double())) < 2e-2
    y.mean().backward()
    assert all(weight.grad.isfinite().all() for weight in layer.parameters())


def test_a_layer_held_in_bf16_needs_no_autocast(layer):
    layer, x = layer.bfloat16(), torch.randn(2, 5, 9, 8).bfloat16()
    assert relative_error(layer(x), copy.deepcopy(layer).double()(x.double())) < 2e-2


def test_activation_checkpointing_gives_the_same_gradients(layer):
    x, weights = torch.randn(2, 5, 9, 8), list(layer.parameters())
    outputs = layer(x), checkpoint(layer, x, use_reentrant=False)
    gradients = [torch.autograd.grad(y.square().sum(), weights) for y in outputs]
    assert all(map(torch.equal, *gradients))


@pytest.mark.parametrize(
    ("device", "compiler"),
    [("cpu", "eager"), pytest.param("cuda", "inductor", marks=pytest.mark.gpu)],
)
def test_a_layer_compiles_into_one_graph(layer, device, compiler):
    torch.compiler.reset()
    compiled = torch.compile(layer.to(device), backend=compiler, fullgraph=True)
    x = torch.randn(2, 5, 9, 8, device=device)
    with torch.inference_mode():
        assert relative_error(compiled(x), layer(x)) < 1e-4


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.ones(2, 4, 4, 7), r"must be \[batch, \*extents, 8\].*not \[2, 4, 4, 7\]"),
        (torch.ones(4, 8), r"must be \[batch, \*extents, 8\]"),
        (torch.ones(2, 0, 4, 8), "the input is empty"),
        (torch.ones(2, 4, 4, 8, dtype=torch.int64), "must be floating point"),
        (torch.ones(2, 4, 4, 8, device="meta"), "the input is on meta, but the weights are on cpu"),
    ],
)
def test_a_wrong_input_is_named(layer, x, message):
    with pytest.raises(ValueError, match=message):
        layer(x)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Hyena(0, 1), "hidden_dim must be a positive integer, not 0"),
        (lambda: Hyena(8.0, 1), "hidden_dim must be a positive integer"),
        (lambda: Hyena(8, 4), "data_dim must be 1, 2 or 3"),
        (lambda: Hyena(8, 1, grid="triple"), "grid must be 'single' or 'double'"),
        (lambda: Hyena(8, 2, causal=True), "causal=True is for 1D"),
        (lambda: Hyena(8, 1, backend="native_cuft"), "Did you mean native_cufft"),
        (lambda: Hyena(8, 1, backend="nvsubq"), "only a sweep can run"),
        (lambda: Attention(8, 1, 3), r"num_heads \(3\) must divide hidden_dim \(8\)"),
        (lambda: Attention(8, 3, 2, causal=True), "causal=True is for 1D"),
        (lambda: Attention(8, 1, 4, num_kv_heads=3), r"num_kv_heads \(3\) must divide num_heads"),
        (lambda: Attention(8, 1, 2, window=-1), "window must be a positive integer, not -1"),
        (lambda: Mamba(8, headdim=8, state_size=0), "state_size must be a positive integer"),
        (lambda: Mamba(8), r"headdim \(64\) must divide expand \* hidden_dim \(16\)"),
    ],
)
def test_a_wrong_argument_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_backend_that_cannot_take_the_call_says_why():
    with pytest.raises(BackendError, match="flex: needs a head size of 16 or more"):
        Attention(8, 1, 2, backend="flex")(torch.ones(1, 4, 8))


def test_a_seed_gives_the_weights_that_it_gave_in_the_first_release():
    torch.manual_seed(0)
    for layer, then in ((Attention(8, 1, 2), 1.952088), (Mamba(8, headdim=4), 10.359173)):
        weights = torch.cat([w.flatten() for w in layer.state_dict().values()]).double()
        mixed = weights @ torch.arange(len(weights)).double().cos()
        assert mixed.item() == pytest.approx(then, abs=1e-4)
