"""The one-pass form of the rotary embedding and the norm."""

import cmath
import copy
import os
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch

from support.tensor_errors import relative_error, worst_window_error
from support.triton_kernels import CAPABILITIES, compiling, interpreting
from sweep.layers import Attention
from sweep.ops.attention import rope

pytest.importorskip("triton")

LIMITS = {torch.float32: 1e-6, torch.float16: 5e-4, torch.bfloat16: 4e-3}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(0)
    with interpreting() if request.param == "cpu" else nullcontext():
        yield request.param


def with_gradient(function, heads, turned, upstream):
    heads = heads.detach().requires_grad_()
    y = function(heads, turned)
    return y, *torch.autograd.grad(y, heads, upstream.to(y.dtype))


@pytest.mark.parametrize(
    ("extents", "size", "turned", "dtype"),
    [
        ((37,), 128, True, torch.bfloat16),
        ((300,), 4, True, torch.float16),
        ((5, 7), 40, True, torch.float32),
        ((3, 4, 5), 12, True, torch.float32),
        ((2, 1, 3), 128, False, torch.bfloat16),
        ((9,), 5, False, torch.float32),
    ],
    ids=str,
)
def test_it_and_its_gradient_match_float64(device, extents, size, turned, dtype):
    heads = torch.randn(2, *extents, 3, size, device=device).to(dtype)[..., :2, :]
    upstream = torch.randn(heads.shape, device=device).to(dtype)
    got = with_gradient(rope.unit_heads_fused, heads, turned, upstream)
    exact = with_gradient(rope.unit_heads_torch, heads.double(), turned, upstream)
    assert [part.dtype for part in got] == [dtype, dtype]
    assert max(map(relative_error, got, exact)) < LIMITS[dtype]


@pytest.mark.parametrize("length", [1, 3])
def test_positions_begin_at_start(device, length):
    heads = torch.randn(2, 70 + length, 3, 8, device=device)[..., :2, :]
    later = rope.unit_heads_fused(heads[:, 70:], True, 70)
    assert relative_error(later, rope.unit_heads_torch(heads.double(), True)[:, 70:]) < 1e-6


def test_zeros_tiny_heads_and_nans_come_out_as_in_pytorch(device):
    heads = torch.randn(1, 4, 4, 2).to(device).mT
    heads[0, 1], heads[0, 2, 0, 3] = 0, torch.nan
    heads[0, 3] *= 1e-13
    upstream = torch.randn(heads.shape).to(device)
    got = with_gradient(rope.unit_heads_fused, heads, True, upstream)
    plain = with_gradient(rope.unit_heads_torch, heads, True, upstream)
    torch.testing.assert_close(got, plain, equal_nan=True, rtol=1e-4, atol=1e-5)


def test_the_angle_is_exact_after_millions_of_turns(device):
    from sweep.ops.attention import rope_kernel

    rate = 2**24 / 99  # The last token turns as far as the 16Mth does at a rate of 1.
    heads = torch.tensor([1.0, 0.0], device=device).repeat(100, 1, 1)
    rates = torch.tensor([rate], dtype=torch.float64, device=device)
    turned = rope_kernel.launch(heads, None, rates, [100], rope.NORM_EPSILON)[:, 0].tolist()
    expected = [cmath.exp(1j * position * rate) for position in range(100)]
    assert [complex(*pair) for pair in turned] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "capability", [90, *(pytest.param(c, marks=pytest.mark.slow) for c in CAPABILITIES[1:])]
)
def test_it_compiles_to_wide_accesses_with_no_spill(capability):
    heads = torch.empty(1, 64, 64, 12, 128, dtype=torch.bfloat16)[..., :8, :]
    with compiling(capability) as kernels:
        with_gradient(rope.unit_heads_fused, heads, True, heads)
    assert len(kernels) == 2
    for kernel in kernels:
        assert kernel.spilled_bytes == 0
        assert kernel.ptx.count("st.global") == kernel.ptx.count("st.global.v4") == 2


@pytest.mark.gpu
@pytest.mark.gpu_memory(gib=24)
def test_offsets_past_2_to_the_31_reach_the_last_tokens():
    heads = torch.randn(1, 2**21 + 64, 9, 128, device="cuda", dtype=torch.bfloat16)[..., :8, :]
    last_head = rope.unit_heads_fused(heads, True)[..., -1:, :]
    assert worst_window_error(last_head, rope.unit_heads_torch(heads[..., -1:, :], True)) < 4e-3


@pytest.mark.gpu
@pytest.mark.parametrize("extents", [(1000,), (20, 30), (5, 6, 7)], ids=str)
def test_with_it_the_layer_trains_and_replays_from_a_graph(extents, monkeypatch):
    layer = Attention(512, len(extents), 4, backend="sdpa").cuda()
    x = torch.randn(2, *extents, 512, device="cuda", requires_grad=True)
    exact = copy.deepcopy(layer).double()(x.double())
    (exact_gradient,) = torch.autograd.grad(exact.square().sum(), x)

    monkeypatch.delattr(rope, "unit_heads_torch")
    with torch.autocast("cuda", torch.bfloat16):
        (gradient,) = torch.autograd.grad(layer(x).float().square().sum(), x)
    assert relative_error(gradient, exact_gradient) < 2e-2
    graph, buffer = torch.cuda.CUDAGraph(), torch.randn_like(x)
    with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
        layer(buffer)
        with torch.cuda.graph(graph):
            y = layer(buffer)
        buffer.copy_(x)
        graph.replay()
    assert worst_window_error(y, exact) < 2e-2


@pytest.mark.gpu
def test_torch_func_gets_plain_pytorch():
    heads = torch.randn(3, 1, 20, 2, 8, device="cuda")
    mapped = torch.func.vmap(lambda each: rope.unit_heads(each, True))(heads)
    torch.testing.assert_close(mapped[:, 0], rope.unit_heads(heads[:, 0], True))


@pytest.mark.gpu
def test_without_a_c_compiler_the_layer_warns_and_runs(tmp_path):
    script = (
        "import torch; from sweep.layers import Attention;"
        "Attention(8, 1, 2).cuda()(torch.ones(1, 4, 8).cuda())"
    )
    settings = os.environ | {"CC": "false", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
    assert done.returncode == 0 and b"runs unfused" in done.stderr, done.stderr
