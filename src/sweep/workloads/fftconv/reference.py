"""The long convolution from its definition, a few channels at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sweep.workloads.shared.pieces import piece_elements


def long_conv(u: Tensor, h: Tensor, shortcut: Tensor, causal: bool) -> Tensor:
    """The whole linear convolution, so that nothing wraps round, and then the crop.

    `u` is [B, C, *R] and `h` is [1 or B, C, *K]. It is computed in the shortcut's precision.
    """
    u, h = u.to(shortcut.dtype), h.to(shortcut.dtype)
    extents, taps = u.shape[2:], h.shape[2:]
    sizes = [_quick_size(n + k - 1) for n, k in zip(extents, taps, strict=True)]
    whole = torch.fft.irfftn(torch.fft.rfftn(u, sizes) * torch.fft.rfftn(h, sizes), sizes)
    starts = [0 if causal else k // 2 for k in taps]
    crop = [slice(start, start + n) for start, n in zip(starts, extents, strict=True)]
    mixed: Tensor = whole[:, :, *crop] + shortcut.view(-1, *[1] * len(extents)) * u
    return mixed


def channels_in_group(u: Tensor) -> int:
    """How many channels of [B, C, *R] to convolve at once."""
    return max(1, piece_elements(u.device) // (4 * u[:, 0].numel()))


def results(
    operands: Sequence[Tensor], upstream: Tensor | None, causal: bool, dtype: torch.dtype
) -> list[Tensor]:
    """The output for u, h and the shortcut and, given its gradient, theirs.

    They are computed in `dtype` and stored in fp32.
    """
    u, h, shortcut = (operand.detach() for operand in operands)
    shaped_like = (u,) if upstream is None else (u, u, h, shortcut[None])
    wholes = [like.new_empty(like.shape, dtype=torch.float32) for like in shaped_like]
    count = channels_in_group(u)
    for start in range(0, u.shape[1], count):
        group = slice(start, start + count)
        parts = [whole[:, group].to(dtype) for whole in (u, h, shortcut[None])]
        with torch.set_grad_enabled(upstream is not None):
            parts = [part.requires_grad_(upstream is not None) for part in parts]
            found = [long_conv(parts[0], parts[1], parts[2][0], causal)]
            if upstream is not None:
                found += torch.autograd.grad(found[0], parts, upstream[:, group].to(dtype))
        for whole, part in zip(wholes, found, strict=True):
            whole[:, group] = part.detach()
    return wholes


def _quick_size(least: int) -> int:
    """The first of 2**n and 3 * 2**n that is at least `least`."""
    power = 1 << (least - 1).bit_length()
    return 3 * power // 4 if 3 * power // 4 >= least else power
