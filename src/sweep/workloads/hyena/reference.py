"""Hyena from its definition, at any length, in the precision of the weights that it is given.

Tokens are worked through in slabs along the first axis, and the long convolution a few channels
at a time. What is held whole (the gated signal, the filter, their convolution) is stored in fp32.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.workloads.fftconv import reference as fftconv
from sweep.workloads.shared.pieces import piece_elements, transient

NETWORK = "mixer.global_conv.kernel."
NETWORK_LAYERS = ("positional_embedding.linear", "hidden_linears.0", "hidden_linears.1")
SHORTCUT = "mixer.global_conv.shortcut"
NORM = "mixer.pixelhyena_norm."


def grid_half(extent: int, grid: str) -> int:
    """G, where the filter's grid has 2G - 1 points along the axis."""
    return extent if grid == "double" else (extent + 1) // 2


def hyena(weights: Mapping[str, Tensor], x: Tensor, grid: str, causal: bool) -> Iterator[Tensor]:
    """The output for `x` of [B, *R, C], as consecutive pieces [B, T, C] of the tokens."""
    rows = max(1, piece_elements(x.device) // x[:, 0].numel())
    slabs = [range(x.shape[1])[start : start + rows] for start in range(0, x.shape[1], rows)]
    u = torch.cat([transient(_gated, weights, x, slab, causal) for slab in slabs], dim=2)
    h = long_filter(weights, [grid_half(extent, grid) for extent in x.shape[1:-1]], causal)
    mixed = [group.split(rows, 2) for group in long_conv(u, h, weights[SHORTCUT], causal)]
    del u, h
    for slab, *channels in zip(slabs, *mixed, strict=True):
        yield transient(_projected, weights, x, slab, causal, *channels)


def long_conv(u: Tensor, h: Tensor, shortcut: Tensor, causal: bool) -> list[Tensor]:
    """For `u` of [B, C, *R] and `h` of [C, *K], in the shortcut's precision: groups of channels."""
    group = fftconv.channels_in_group(u)
    operands = zip(u.split(group, 1), h.split(group), shortcut.split(group), strict=True)
    return [transient(_long_conv, *channels, causal) for channels in operands]


def long_filter(weights: Mapping[str, Tensor], halves: Sequence[int], causal: bool) -> Tensor:
    """The network's value at every tap: [C, *K]."""
    device = weights[SHORTCUT].device
    axes = [torch.linspace(-1, 1, 2 * g - 1, dtype=torch.float64, device=device) for g in halves]
    if causal:
        axes[0] = axes[0][halves[0] - 1 :]
    width = max(weights[NETWORK + "out_linear.weight"].shape)
    rows = max(1, piece_elements(device) // (width * math.prod(map(len, axes[1:]))))
    return torch.cat(
        [transient(_taps, weights, part, *axes[1:]) for part in axes[0].split(rows)], 1
    )


def _taps(weights: Mapping[str, Tensor], *axes: Tensor) -> Tensor:
    values = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1).to(weights[SHORTCUT].dtype)
    for layer in NETWORK_LAYERS:
        values = _affine(weights, layer, values).sin()
    return _affine(weights, "out_linear", values).movedim(-1, 0).float().contiguous()


def _affine(weights: Mapping[str, Tensor], layer: str, values: Tensor) -> Tensor:
    return F.linear(values, weights[f"{NETWORK}{layer}.weight"], weights[f"{NETWORK}{layer}.bias"])


def _short_conv(
    weights: Mapping[str, Tensor], x: Tensor, slab: range, causal: bool, part: int
) -> Tensor:
    """The slab's q, k or v (part 0, 1 or 2) after the short convolution: [B, C, rows, ...]."""
    projection = weights["qkv_proj.weight"].chunk(3)[part]
    taps = weights["mixer.short_conv.weight"].chunk(3)[part]
    other_axes = x.ndim - 3
    first = slab.start - (2 if causal else 1)
    end = first + len(slab) + 2
    inside = x[:, max(first, 0) : end].to(projection.dtype)
    projected = (projection @ inside.flatten(1, -2).mT).unflatten(2, inside.shape[1:-1])
    padded = F.pad(projected, (1, 1) * other_axes + (max(-first, 0), max(end - x.shape[1], 0)))
    extents = (len(slab), *x.shape[2:-1])
    total = padded.new_zeros(*padded.shape[:2], *extents)
    every_offset = itertools.product(range(3), repeat=len(extents))
    for offsets, tap in zip(every_offset, taps.flatten(1).T, strict=True):
        moved = [slice(offset, offset + n) for offset, n in zip(offsets, extents, strict=True)]
        total.addcmul_(padded[:, :, *moved], _per_channel(tap, total))
    return total


def _gated(weights: Mapping[str, Tensor], x: Tensor, slab: range, causal: bool) -> Tensor:
    """LayerNorm(q * k)."""
    product = _short_conv(weights, x, slab, causal, 0) * _short_conv(weights, x, slab, causal, 1)
    centred = product - product.mean(1, keepdim=True)
    unit = centred / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt()
    gain, bias = (_per_channel(weights[NORM + name], unit) for name in ("weight", "bias"))
    return (unit * gain + bias).float()


def _long_conv(u: Tensor, h: Tensor, shortcut: Tensor, causal: bool) -> Tensor:
    return fftconv.long_conv(u, h[None], shortcut, causal).float()


def _projected(
    weights: Mapping[str, Tensor], x: Tensor, slab: range, causal: bool, *channels: Tensor
) -> Tensor:
    gated = torch.cat(channels, dim=1) * _short_conv(weights, x, slab, causal, 2)
    return gated.flatten(2).mT @ weights["out_proj.weight"].T


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 2))
