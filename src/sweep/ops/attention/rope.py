"""The rotary embedding over one to three axes, and the L2 norm that follows it."""

import functools
import warnings
from importlib.util import find_spec
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.ops.dispatch.availability import triton_failure
from sweep.ops.dispatch.selection import needs_plain_pytorch

BASE = 10_000.0
NORM_EPSILON = 1e-12


def unit_heads(heads: Tensor, rope: bool, start: int = 0) -> Tensor:
    """Each head of `[B, *R, H, D]` at length 1 and in its own dtype; with `rope`, rotated.

    Positions along the first axis begin at `start`.
    """
    # The compiler fuses PyTorch's operations by itself.
    if torch.compiler.is_compiling() or needs_plain_pytorch() or not _kernel_takes(heads):
        return unit_heads_torch(heads, rope, start)
    return unit_heads_fused(heads, rope, start)


def unit_heads_torch(heads: Tensor, rope: bool, start: int = 0) -> Tensor:
    """In PyTorch, on any device."""
    # In fp16 the norm's epsilon would be 0, and a token of zeros would give NaN.
    dtype = torch.promote_types(heads.dtype, torch.float32)
    wide = rotate(heads, start) if rope else heads.to(dtype)
    return F.normalize(wide, dim=-1, eps=NORM_EPSILON).to(heads.dtype)


def unit_heads_fused(heads: Tensor, rope: bool, start: int = 0) -> Tensor:
    """In one pass of the Triton kernel, with first derivatives only."""
    result: Tensor = _UnitHeads.apply(heads, rope, start)
    return result


def rotate(heads: Tensor, start: int = 0) -> Tensor:
    """Turn each head of `[B, *R, H, D]` by its token's position.

    A head has one block of 2m channels for each axis. In it, channel i pairs with channel i + m
    and turns by `position * BASE ** (-i / m)`.
    """
    extents = heads.shape[1:-2]
    rates = _rates(heads)
    dtype = torch.promote_types(heads.dtype, torch.float32)
    turned = []
    for axis, block in enumerate(heads.chunk(len(extents), dim=-1)):
        positions = torch.arange(extents[axis], dtype=torch.float64, device=heads.device)
        positions = positions + start if axis == 0 else positions
        angles = positions.view(-1, *[1] * (len(extents) - axis + 1)) * rates
        cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
        first, second = block.chunk(2, dim=-1)
        turned.append(torch.addcmul(first * cos, second, sin, value=-1))
        turned.append(torch.addcmul(second * cos, first, sin))
    return torch.cat(turned, dim=-1)


def _rates(heads: Tensor) -> Tensor:
    half = heads.shape[-1] // (2 * (heads.ndim - 3))
    # At 16M tokens neighbouring fp32 angles lie a whole radian apart.
    return torch.logspace(
        0, (1 - half) / half, half, base=BASE, dtype=torch.float64, device=heads.device
    )


def _kernel_takes(heads: Tensor) -> bool:
    return heads.is_cuda and heads.dtype != torch.float64 and _has_triton(heads.device)


@functools.cache
def _has_triton(device: torch.device) -> bool:
    if find_spec("triton") is None or torch.cuda.get_device_capability(device)[0] < 8:
        return False
    if (cause := triton_failure()) is not None:
        warnings.warn(f"Attention's norm runs unfused, as {cause}", stacklevel=1)
    return cause is None


def _launch(heads: Tensor, upstream: Tensor | None, rope: bool, start: int) -> Tensor:
    from sweep.ops.attention import rope_kernel

    extents = heads.shape[1:-2]
    # A program goes through a token's heads one by one. At one position, each can be a token.
    rows = heads.reshape(-1, 1, heads.shape[-1]) if extents.numel() == 1 else heads.flatten(0, -3)
    if not rows[0].is_contiguous():
        rows = rows.contiguous()
    rates = _rates(heads) if rope else None
    with torch.cuda.device_of(heads):
        out = rope_kernel.launch(rows, upstream, rates, extents, NORM_EPSILON, start)
    return out.view(heads.shape)


class _UnitHeads(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, heads: Tensor, rope: bool, start: int) -> Tensor:
        ctx.save_for_backward(heads)
        ctx.rope, ctx.start = rope, start
        return _launch(heads, None, rope, start)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return _launch(ctx.saved_tensors[0], upstream.contiguous(), ctx.rope, ctx.start), None, None
