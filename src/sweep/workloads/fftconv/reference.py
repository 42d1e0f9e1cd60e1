"""The long convolution from its definition, a few channels at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sweep.workloads.shared.pieces import piece_elements


def long_conv(
    u: Tensor, h: Tensor, shortcut: Tensor, causal: bool, circular: bool = False
) -> Tensor:
    """For `u` of [B, C, *R] and `h` of [1 or B, C, *K], in the shortcut's precision."""
    u, h = u.to(shortcut.dtype), h.to(shortcut.dtype)
    mixed = _circular(u, h) if circular else _linear(u, h, causal)
    return mixed + shortcut.view(-1, *[1] * (u.ndim - 2)) * u


def _linear(u: Tensor, h: Tensor, causal: bool) -> Tensor:
    """The whole convolution, so that nothing wraps round, and then the crop."""
    extents, taps = u.shape[2:], h.shape[2:]
    sizes = [_quick_size(n + k - 1) for n, k in zip(extents, taps, strict=True)]
    starts = [0 if causal else k // 2 for k in taps]
    crop = [slice(start, start + n) for start, n in zip(starts, extents, strict=True)]
    return _by_transforms(u, h, sizes)[:, :, *crop]


def _circular(u: Tensor, h: Tensor) -> Tensor:
    """Transforms of the input's own size wrap round. The filter must be no longer than that."""
    centres = [-(k // 2) for k in h.shape[2:]]
    return _by_transforms(u, h, u.shape[2:]).roll(centres, list(range(2, u.ndim)))


def _by_transforms(u: Tensor, h: Tensor, sizes: Sequence[int]) -> Tensor:
    y: Tensor = torch.fft.irfftn(torch.fft.rfftn(u, sizes) * torch.fft.rfftn(h, sizes), sizes)
    return y


def channels_in_group(u: Tensor) -> int:
    """How many channels of [B, C, *R] to convolve at once."""
    return max(1, piece_elements(u.device) // (4 * u[:, 0].numel()))


def results(
    operands: Sequence[Tensor],
    upstream: Tensor | None,
    causal: bool,
    dtype: torch.dtype,
    circular: bool = False,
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
            found = [long_conv(parts[0], parts[1], parts[2][0], causal, circular)]
            if upstream is not None:
                found += torch.autograd.grad(found[0], parts, upstream[:, group].to(dtype))
        for whole, part in zip(wholes, found, strict=True):
            whole[:, group] = part.detach()
    return wholes


def _quick_size(least: int) -> int:
    """The first of 2**n and 3 * 2**n that is at least `least`."""
    power = 1 << (least - 1).bit_length()
    return 3 * power // 4 if 3 * power // 4 >= least else power
