"""What is particular to Hyena. test_decoding.py has what holds for every layer."""

import pytest
import torch
from torch import nn

from support.measuring import CPU
from support.tensor_errors import relative_error
from sweep.layers import Hyena
from sweep.layers.hyena import call
from sweep.worker.measuring.observation import Observation
from sweep.workloads.shared.mixer_bench import without_tf32


def decoding_error(layer, length=31, context=20, dtype=torch.float64, device="cpu"):
    x = torch.randn(2, length, 6, dtype=dtype, device=device)
    y, state = layer.to(device, dtype).prefill(x[:, :context], length)
    for token in x[:, context:].split(1, dim=1):
        output, state = layer.step(token, state)
        y = torch.cat([y, output], dim=1)
    return relative_error(y, layer(x))


@pytest.mark.parametrize("piece", [30, 10**6])
@pytest.mark.parametrize(
    "options",
    [
        {"form": "gated"},
        {"qk_norm": "rms", "output_norm": "layer", "mask": "exponential", "grid": "double"},
        {"filter_step": 0.03, "short_conv_bias": True, "qkv_bias": True, "out_bias": True},
    ],
    ids=str,
)
def test_every_causal_combination_decodes_in_pieces_of_any_size(monkeypatch, options, piece):
    monkeypatch.setattr(call, "CONTEXT_PIECE_ELEMENTS", piece)
    assert decoding_error(Hyena(6, 1, **options)) < 1e-10


@pytest.mark.parametrize("length", [2, 3])
def test_the_shortest_sequences_decode(length):
    assert decoding_error(Hyena(6, 1, form="gated"), length, 1) < 1e-10


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["auto", "native_step", "native_tiled", "torch_fft"])
def test_it_decodes_on_a_gpu(backend):
    layer = Hyena(6, 1, form="gated", backend=backend).cuda()
    x = torch.randn(3, 700, 6, device="cuda")
    with without_tf32():
        y, state = layer.prefill(x[:, :-1], 700)
        layer.step(x[:, -1:], state)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            last, _ = layer.step(x[:, -1:], state)
        graph.replay()
    layer.backend = "torch_fft"
    exact = layer.double()(x.double())
    assert max(relative_error(y, exact[:, :-1]), relative_error(last, exact[:, -1:])) < 1e-4


@pytest.mark.parametrize("conv", [nn.Identity(), nn.Conv1d(18, 18, 3, dilation=2)], ids=str)
def test_another_short_conv_gets_the_tokens_that_it_reaches(conv):
    layer = Hyena(6, 1)
    layer.mixer.short_conv = conv
    assert decoding_error(layer) < 1e-10


def test_extend_reaches_a_hooked_mixer():
    layer, x = Hyena(6, 1).double(), torch.randn(2, 9, 6, dtype=torch.float64)
    layer.mixer.register_forward_pre_hook(lambda _, inputs: (inputs[0].tanh(), inputs[1]))
    state = layer.extend(x[:, 3:8], layer.prefill(x[:, :3], 9)[1])
    assert relative_error(layer.step(x[:, 8:], state)[0], layer(x)[:, 8:]) < 1e-10


class Bypass(nn.Module):
    def forward(self, u, _):
        return u


@pytest.mark.parametrize(
    ("options", "replaced", "message"),
    [
        ({"causal": False}, {}, "decoding needs a layer with causal=True"),
        ({"boundary": "circular"}, {}, "decoding needs a layer with causal=True"),
        ({"output_norm": "group"}, {}, "a group norm sees later tokens"),
        ({}, {"short_conv": nn.Conv1d(18, 18, 3, padding=1)}, "a Conv1d with no padding"),
        ({}, {"global_conv": Bypass()}, "must call that module once"),
    ],
)
def test_what_cannot_decode_says_why(options, replaced, message):
    layer = Hyena(6, 1, **options)
    for name, module in replaced.items():
        setattr(layer.mixer, name, module)
    with pytest.raises(ValueError, match=message):
        decoding_error(layer)


def test_prefill_holds_little_beside_its_output_and_state(monkeypatch):
    monkeypatch.setattr(call, "CONTEXT_PIECE_ELEMENTS", 2**12)
    layer, x = Hyena(64, 1), torch.randn(1, 2**12, 64)
    y, state = layer.prefill(x, 2**12)
    assert state.history.nbytes + state.taps.nbytes == y.nbytes
    seen = Observation(lambda: [layer.prefill(x, 2**12)[0]], CPU, traced=False)
    assert seen.memory_rise() < 3.5 * y.nbytes
