"""Mamba's backend `native_step`, interpreted and on a GPU."""

import copy
from contextlib import nullcontext

import pytest
import torch

from support.tensor_errors import relative_error
from support.triton_kernels import CAPABILITIES, compiling, interpreting
from sweep.layers import Mamba

pytest.importorskip("triton")


@pytest.fixture
def on_any_device(monkeypatch):
    monkeypatch.setattr("sweep.layers.mamba.choose", lambda workload, name, *_, **__: name)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, on_any_device):
    torch.manual_seed(0)
    with interpreting() if request.param == "cpu" else nullcontext():
        yield request.param


def layer_of(hidden, headdim, state_size):
    """With no weight left at 1, and steps from next to nothing to huge."""
    layer = Mamba(
        hidden, headdim=headdim, state_size=state_size, causal=True, backend="native_step"
    )
    block = layer.requires_grad_(False).core_layer
    block.D.uniform_(0.5, 1.5)
    block.dt_bias.copy_(torch.linspace(-12, 30, block.heads))
    block.A_log.copy_(-block.dt_bias.clamp(min=1).log())
    return layer


def two_steps(layer, x):
    state = layer.prefill(x[:, :-2], x.shape[1])[1]
    _, state = layer.step(x[:, -2:-1], state)
    return layer.step(x[:, -1:], state)


@pytest.mark.parametrize(
    ("sizes", "dtype", "limit"),
    [((32, 8, 128), torch.bfloat16, 2e-2), ((9, 3, 5), torch.float32, 1e-5)],
    ids=str,
)
def test_its_output_and_each_heads_state_match_float64(device, sizes, dtype, limit):
    layer, x = layer_of(*sizes).to(device), torch.randn(2, 6, sizes[0], device=device)
    plain = copy.deepcopy(layer).double()
    plain.backend = "torch"
    exact, exact_state = two_steps(plain, x.double())
    with (
        torch.autocast(device, torch.bfloat16, enabled=dtype != torch.float32),
        torch.backends.cudnn.flags(enabled=False),  # It would round to TF32.
    ):
        y, state = two_steps(layer, x)
    assert y.dtype == dtype and relative_error(y, exact) < limit
    assert max(map(relative_error, state.scan.unbind(2), exact_state.scan.unbind(2))) < limit


def test_a_changed_conv_is_called_in_its_place(on_any_device):
    layer, x = layer_of(8, 8, 8), torch.randn(1, 6, 8)
    layer.core_layer.conv1d.register_forward_hook(lambda _, __, y: 2 * y)
    assert relative_error(two_steps(layer, x)[0], layer(x)[:, -1:]) < 1e-5


@pytest.mark.parametrize(
    "capability", [90, *(pytest.param(c, marks=pytest.mark.slow) for c in CAPABILITIES[1:])]
)
def test_it_compiles_to_wide_accesses_of_the_state_with_no_spill(on_any_device, capability):
    with compiling(capability) as kernels, torch.autocast("cpu", torch.bfloat16):
        two_steps(layer_of(128, 64, 128), torch.randn(2, 3, 128))
    assert kernels[0].spilled_bytes == 0
    assert min(kernels[0].ptx.count(f"{access}.global.v4") for access in ("ld", "st")) >= 8
