"""`prefill` and `step` give what the layer gives on the whole sequence."""

import copy

import pytest
import torch

from support.layers import DECODERS, LAYERS
from support.tensor_errors import relative_error
from sweep.backends import BackendError
from sweep.layers import Attention, Mamba, mamba

LENGTH = 80


@pytest.fixture(params=DECODERS)
def layer(request):
    torch.manual_seed(0)
    return LAYERS[request.param]()


@pytest.fixture
def x():
    return torch.randn(3, LENGTH, 8, generator=torch.Generator().manual_seed(1))


def decoded(layer, x, context):
    y, state = layer.prefill(x[:, :context], x.shape[1])
    outputs = [y]
    for token in x[:, context:].split(1, dim=1):
        y, state = layer.step(token, state)
        outputs.append(y)
    return torch.cat(outputs, dim=1)


@pytest.mark.parametrize("context", [1, 2, 5, 67])
def test_a_context_and_steps_give_the_whole_sequences_output(layer, x, context):
    assert relative_error(decoded(layer.double(), x.double(), context), layer(x.double())) < 1e-10


@pytest.mark.parametrize("held", [False, True], ids=["autocast", "held in bf16"])
def test_it_decodes_in_bf16(layer, x, held):
    layer = layer.bfloat16() if held else layer
    exact = copy.deepcopy(layer).double()(x.double())
    with torch.autocast("cpu", torch.bfloat16, enabled=not held):
        y = decoded(layer, x.bfloat16() if held else x, 70)
    assert y.dtype == torch.bfloat16
    assert relative_error(y[:, 70:], exact[:, 70:]) < 2e-2


def test_a_state_serves_again_after_a_step_with_another_token(layer, x):
    _, state = layer.prefill(x[:, :-1], LENGTH)
    first, _ = layer.step(x[:, -1:], state)
    other, _ = layer.step(x[:, :1], state)
    assert torch.equal(layer.step(x[:, -1:], state)[0], first)
    assert not torch.equal(other, first)


def test_a_state_is_tensors_without_a_graph_and_plain_ints(layer, x):
    y, state = layer.step(x[:, 4:5], layer.prefill(x[:, :4], LENGTH)[1])
    assert {type(value) for value in state._asdict().values()} == {torch.Tensor, int}
    assert not any(getattr(value, "requires_grad", False) for value in (y, *state))


def test_a_step_reads_no_value_back(layer, x):
    layer, x = layer.to("meta"), x.to("meta")
    assert decoded(layer, x, LENGTH - 2).shape == x.shape


def test_extend_takes_the_place_of_steps(layer, x, monkeypatch):
    if not hasattr(layer, "extend"):
        pytest.skip("it has no extend")
    monkeypatch.setattr(mamba, "CONTEXT_PIECE_ELEMENTS", 1000)
    layer, x = layer.double(), x.double()
    state = layer.prefill(x[:, :9], LENGTH)[1]
    for piece in x[:, 9:-1].split([1, 2, 64, 3], dim=1):
        state = layer.extend(piece, state)
    assert relative_error(layer.step(x[:, -1:], state)[0], layer(x)[:, -1:]) < 1e-10


def test_a_compiled_step_goes_on_without_a_graph_for_each_position(layer, x):
    torch.compiler.reset()
    graphs = []

    def count(graph, _):
        graphs.append(graph)
        return graph

    layer.step = torch.compile(layer.step, backend=count, fullgraph=True)
    assert relative_error(decoded(layer, x, LENGTH - 12), layer(x)) < 1e-5
    assert len(graphs) < 6


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda layer, x, _: layer.prefill(x, 79), "80 tokens, but max_length is 79"),
        (lambda layer, x, _: layer.prefill(x, 99.0), "max_length must be a positive integer"),
        (lambda layer, x, _: layer.prefill(x[..., :7], 99), r"must be \[batch, \*extents, 8\]"),
        (lambda layer, x, state: layer.step(x[:, :2], state), r"one token, \[batch, 1, 8\]"),
        (lambda layer, x, state: layer.step(x[:, 0], state), r"one token, \[batch, 1, 8\]"),
        (lambda layer, x, state: layer.step(x[:1, :1], state), "batch of 1, .* has one of 3"),
        (lambda layer, x, state: layer.step(x[:, :1], state), "81 tokens, but max_length is 80"),
    ],
)
def test_a_wrong_use_is_named(layer, x, use, message):
    with pytest.raises(ValueError, match=message):
        use(layer, x, layer.prefill(x, LENGTH)[1])


@pytest.mark.parametrize("build", [lambda: Attention(8, 1, 2), lambda: Mamba(8, headdim=8)])
def test_only_a_causal_layer_decodes(build, x):
    with pytest.raises(ValueError, match="decoding needs a layer with causal=True"):
        build().prefill(x, LENGTH)


def test_a_backend_without_a_step_leaves_it_to_auto_and_one_with_a_step_does_not(x):
    layer = Mamba(8, headdim=8, causal=True)
    expected, layer.backend = layer(x), "native"
    assert relative_error(decoded(layer, x, LENGTH - 1), expected) < 1e-5
    layer.backend = "native_step"
    with pytest.raises(BackendError, match="native_step: needs an NVIDIA GPU"):
        decoded(layer, x, LENGTH - 1)


def test_a_window_bounds_the_cache_and_mambas_state_never_grows(x):
    def state_bytes(name, length):
        state = LAYERS[name]().prefill(x[:, :length], 100 * length)[1]
        return sum(part.untyped_storage().nbytes() for part in state[:2])

    assert state_bytes("windowed_attention", 8) == state_bytes("windowed_attention", 80) == 480
    assert state_bytes("causal_mamba", 8) == state_bytes("causal_mamba", 80)
