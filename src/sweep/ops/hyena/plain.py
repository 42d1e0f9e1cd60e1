"""Hyena as functions of its weights, in plain PyTorch around any backend's convolutions."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.ops.long_conv.function import fftconv_on
from sweep.ops.short_conv.function import causal_conv1d_on

NORM_EPS = 1e-5

_REFINED_FROM = 1 << 19
_REFINED_SHARE = 64


class FilterWeights(NamedTuple):
    """All that the long convolution depends on: the filter network and the shortcut."""

    embed_weight: Tensor
    embed_bias: Tensor
    first_weight: Tensor
    first_bias: Tensor
    second_weight: Tensor
    second_bias: Tensor
    out_weight: Tensor
    out_bias: Tensor
    shortcut: Tensor


class TokenWeights(NamedTuple):
    """The weights of the steps before and after the long convolution."""

    qkv: Tensor
    short_conv: Tensor
    norm_weight: Tensor
    norm_bias: Tensor
    out: Tensor


def grid_radii(extents: Sequence[int], grid: str) -> tuple[int, ...]:
    """Along each axis, the number of taps on either side of the filter's centre."""
    return tuple((extent - 1) // 2 if grid == "single" else extent - 1 for extent in extents)


def filter_taps(radii: Sequence[int], causal: bool) -> tuple[int, ...]:
    """The filter's extents."""
    return tuple(radius + 1 if causal else 2 * radius + 1 for radius in radii)


def refined_tokens(length: int, causal: bool, dtype: torch.dtype) -> int:
    """How many tokens at the start of a sequence to convolve again, on their own.

    A transform spreads its rounding error evenly, but a causal output starts far smaller than it
    ends. From about a million tokens that would put the first ones 1e-4 off, which only fp32 shows.
    """
    needed = causal and dtype == torch.float32 and length >= _REFINED_FROM
    return length // _REFINED_SHARE if needed else 0


def hyena_filter(weights: FilterWeights, radii: Sequence[int], causal: bool) -> Tensor:
    """The filter `[1, C, *K]`: the network's value at every tap.

    It is computed in at least fp32 whatever autocast says, since bf16 cannot tell neighbouring
    coordinates apart.
    """
    device = weights.shortcut.device
    dtype = torch.promote_types(weights.shortcut.dtype, torch.float32)
    wide = FilterWeights(*(weight.to(dtype) for weight in weights))
    phase = wide.embed_bias
    for axis, radius in enumerate(radii):
        coordinates = torch.linspace(-1, 1, 2 * radius + 1, dtype=dtype, device=device)
        if causal:
            coordinates = coordinates[radius:]
        phase = torch.addcmul(phase.unsqueeze(-2), coordinates[:, None], wide.embed_weight[:, axis])
    with torch.autocast(device.type, enabled=False):
        hidden = F.linear(phase.sin(), wide.first_weight, wide.first_bias).sin()
        hidden = F.linear(hidden, wide.second_weight, wide.second_bias).sin()
        return F.linear(hidden, wide.out_weight, wide.out_bias).movedim(-1, 0).unsqueeze(0)


def hyena_torch(
    x: Tensor,
    weights: TokenWeights,
    h: Tensor,
    shortcut: Tensor,
    causal: bool,
    backend: str,
    short_conv_backend: str,
) -> Tensor:
    """The layer on `x` of `[B, *R, C]`, given its filter and the backends that were chosen."""
    qkv = F.linear(x, weights.qkv).movedim(-1, 1)
    q, k, v = _short_conv(qkv, weights.short_conv, causal, short_conv_backend).chunk(3, dim=1)
    product = q.to(torch.promote_types(q.dtype, torch.float32)) * k
    u = _channel_norm(product, weights.norm_weight, weights.norm_bias)
    y = fftconv_on(backend, u, h, shortcut, causal)
    if count := refined_tokens(x.shape[1], causal, v.dtype):
        start = fftconv_on(backend, u[..., :count], h[..., :count], shortcut, causal)
        y = torch.cat([start, y[..., count:]], dim=-1)
    return F.linear((y * v).to(v.dtype).movedim(1, -1).contiguous(), weights.out)


def _channel_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """LayerNorm over axis 1. torch's own wants it last, and is very slow for a few channels."""
    centered = x - x.mean(1, keepdim=True)
    unit = centered * (centered.square().mean(1, keepdim=True) + NORM_EPS).rsqrt()
    per_channel = (-1, *[1] * (x.ndim - 2))
    return torch.addcmul(bias.view(per_channel), unit, weight.view(per_channel))


def _short_conv(x: Tensor, weight: Tensor, causal: bool, backend: str) -> Tensor:
    if causal:
        return causal_conv1d_on(backend, x, weight.squeeze(1), None)
    conv = (F.conv1d, F.conv2d, F.conv3d)[x.ndim - 3]
    return conv(x.contiguous(), weight, padding=1, groups=x.shape[1])
