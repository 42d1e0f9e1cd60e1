import copy

import pytest
import torch
import torch.nn.functional as F

from support.backends import implement
from support.tensor_errors import relative_error, worst_window_error
from sweep.backends.mamba import STATE_SIZE
from sweep.layers import Mamba
from sweep.ops.mamba import pytorch
from sweep.ops.mamba.scan import CHUNK, selective_scan


@pytest.fixture
def one_chunk_pieces(monkeypatch):
    monkeypatch.setattr(pytorch, "CPU_PIECE_ELEMENTS", 1)


def token_by_token(block, x):
    """Mamba2's recurrence as its paper states it."""
    inner, state_size = block.inner_dim, STATE_SIZE
    gate, mixed, step = block.in_proj(x).split([inner, inner + 2 * state_size, block.heads], -1)
    mixed = F.silu(block.conv1d(F.pad(mixed.mT, (3, 0)))).mT
    values, b, c = mixed.split([inner, state_size, state_size], -1)
    values = values.unflatten(-1, (block.heads, block.headdim))
    step = F.softplus(step + block.dt_bias)[..., None, None]
    state, outputs = 0, []
    for t in range(x.shape[1]):
        gain = step[:, t] * values[:, t, :, :, None] * b[:, t, None, None]
        state = (-step[:, t] * block.A_log.exp()[:, None, None]).exp() * state + gain
        outputs.append((state * c[:, t, None, None]).sum(-1) + block.D[:, None] * values[:, t])
    return block.out_proj(block.norm(torch.stack(outputs, 1).flatten(2) * F.silu(gate)))


@pytest.mark.parametrize("length", [1, 2, CHUNK, CHUNK + 1, 3 * CHUNK + 7])
def test_pieces_carry_the_conv_and_the_scan_state(length, one_chunk_pieces):
    layer = Mamba(6, headdim=4, causal=True).double()
    x = torch.randn(2, length, 6, dtype=torch.float64)
    with torch.no_grad():
        assert relative_error(layer(x), token_by_token(layer.core_layer, x)) < 1e-10


def test_gradients_pass_between_pieces(one_chunk_pieces):
    layer = Mamba(4, headdim=4, causal=True).double()
    x = torch.randn(1, 2 * CHUNK + 5, 4, dtype=torch.float64, requires_grad=True)
    leaves = [x, *layer.parameters()]
    got = torch.autograd.grad(layer(x).square().sum(), leaves)
    expected = torch.autograd.grad(token_by_token(layer.core_layer, x).square().sum(), leaves)
    assert max(map(relative_error, got, expected)) < 1e-9


def test_a_slow_decay_is_carried_over_more_chunks_than_one_product_holds():
    length = CHUNK * (2 * CHUNK + 3)
    x = torch.randn(1, length, 2, 3, dtype=torch.float64)
    log_decay = -1e-3 * torch.rand(1, length, 2, dtype=torch.float64)
    b, c = torch.randn(2, 1, length, 5, dtype=torch.float64)
    start = torch.randn(1, 5, 2, 3, dtype=torch.float64)
    y, last = selective_scan(x, log_decay, b, c, start)

    kept = log_decay.cumsum(1).exp()[:, :, None, :, None]
    states = kept * (start[:, None] + (b[..., None, None] * x[:, :, None] / kept).cumsum(1))
    assert relative_error(y, (c[..., None, None] * states).sum(2)) < 1e-10
    assert relative_error(last, states[:, -1]) < 1e-10


@pytest.mark.parametrize(("state_size", "calls"), [(8, [2]), (16, [1, 1])])
def test_a_backend_gets_two_blocks_only_if_their_sizes_agree(monkeypatch, state_size, calls):
    layer, seen = Mamba(8, headdim=8, state_size=8), []
    layer.core_layer_rev = Mamba(8, headdim=8, state_size=state_size).core_layer
    implement(monkeypatch, "mamba", "torch", lambda x, blocks, _: seen.append(len(blocks)) or x)
    layer(torch.randn(1, 5, 8))
    assert seen == calls


@pytest.mark.gpu
@pytest.mark.parametrize(("hidden", "headdim", "length"), [(8, 8, 600_000), (512, 64, 50_000)])
def test_it_matches_float64_on_a_gpu_and_replays_from_a_graph(hidden, headdim, length):
    layer = Mamba(hidden, headdim=headdim, backend="torch").cuda().requires_grad_(False)
    x = torch.randn(1, length, hidden, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
        layer(x)
        with torch.cuda.graph(graph):
            y = layer(x)
        x.normal_()
        graph.replay()
    reference = copy.deepcopy(layer).double()(x.double())
    assert worst_window_error(y, reference) < 2e-2
    assert worst_window_error(layer(x), reference) < 3e-3


@pytest.mark.gpu
def test_16m_tokens_take_little_more_memory_than_input_and_output():
    layer = Mamba(8, headdim=8, backend="torch").cuda()
    x = torch.randn(1, 2**24, 8, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
        assert layer(x).isfinite().all()
    assert torch.cuda.max_memory_allocated() - held < 4 * 2**30
