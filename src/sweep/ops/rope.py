"""The rotary embedding over one to three axes."""

import torch
from torch import Tensor

BASE = 10_000.0


def rotate(heads: Tensor) -> Tensor:
    """Turn each head of `[B, *R, H, D]` by its token's position.

    A head has one block of 2m channels for each axis. In it, channel i pairs with channel i + m
    and turns by `position * BASE ** (-i / m)`.
    """
    extents = heads.shape[1:-2]
    half = heads.shape[-1] // (2 * len(extents))
    # At 16M tokens neighbouring fp32 angles lie a whole radian apart.
    rates = torch.logspace(
        0, (1 - half) / half, half, base=BASE, dtype=torch.float64, device=heads.device
    )
    dtype = torch.promote_types(heads.dtype, torch.float32)
    turned = []
    for axis, block in enumerate(heads.chunk(len(extents), dim=-1)):
        positions = torch.arange(extents[axis], dtype=torch.float64, device=heads.device)
        angles = positions.view(-1, *[1] * (len(extents) - axis + 1)) * rates
        cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
        first, second = block.chunk(2, dim=-1)
        turned.append(torch.addcmul(first * cos, second, sin, value=-1))
        turned.append(torch.addcmul(second * cos, first, sin))
    return torch.cat(turned, dim=-1)
