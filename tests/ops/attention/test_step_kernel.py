"""Attention's backend `native_step`, interpreted and on a GPU."""

from contextlib import nullcontext

import pytest
import torch

from support.tensor_errors import relative_error
from support.triton_kernels import CAPABILITIES, SHARED_MEMORY, compiling, interpreting
from sweep.ops.attention.mask import Mask
from sweep.ops.attention.sdpa import sdpa

pytest.importorskip("triton")

from sweep.ops.attention import step_kernel

LIMITS = {torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(step_kernel, "multiprocessors", lambda _: 3)
    with interpreting() if request.param == "cpu" else nullcontext():
        yield request.param


def operands(batch, length, heads, kv_heads, size, **kind):
    """The cache has slots to spare, which must not be read."""
    q = torch.nn.functional.normalize(torch.randn(batch, 1, heads, size, **kind), dim=-1)
    cache = torch.randn(2, batch, kv_heads, length + 3, size, **kind)
    cache[0] = torch.nn.functional.normalize(cache[0], dim=-1)
    cache[..., length:, :] = torch.nan
    return q, *cache[..., :length, :].transpose(2, 3)


@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [
        ((1, 1, 2, 2, 128), torch.bfloat16),
        ((1, 333, 2, 2, 128), torch.bfloat16),
        ((2, 300, 6, 1, 4), torch.float16),
        ((4, 70, 2, 2, 200), torch.float32),
    ],
    ids=str,
)
def test_it_matches_float64(device, sizes, dtype):
    parts = operands(*sizes, device=device, dtype=dtype)
    y = step_kernel.step(*parts, Mask())
    assert y.dtype == dtype
    assert relative_error(y, sdpa(*(part.double() for part in parts), Mask())) < LIMITS[dtype]


def test_each_token_counts_once_in_many_splits_of_any_layout(device, monkeypatch):
    monkeypatch.setattr(step_kernel, "SPLITS_AT_ONCE", 2)
    length = 250
    v = torch.eye(length, device=device).T[None, :, None]
    y = step_kernel.step(v[:, :1] * 0, v, v, Mask())
    torch.testing.assert_close(y, torch.full_like(y, 1 / length))


@pytest.mark.parametrize(
    "capability", [90, *(pytest.param(c, marks=pytest.mark.slow) for c in CAPABILITIES[1:])]
)
def test_it_compiles_to_wide_copies_that_run_ahead_with_no_spill(capability, monkeypatch):
    monkeypatch.setattr(step_kernel, "multiprocessors", lambda _: 132)
    with compiling(capability) as kernels:
        step_kernel.step(*operands(1, 1025, 16, 16, 128, dtype=torch.bfloat16), Mask())
    sums = kernels[0]
    assert [kernel.spilled_bytes for kernel in kernels] == [0, 0]
    assert sums.ptx.count("cp.async.cg") >= 16 and "cp.async.ca" not in sums.ptx
    assert sums.shared_bytes <= min(SHARED_MEMORY[capability], SHARED_MEMORY[90] // 2)
