"""Hyena from its definition, at any length, in the precision of the weights that it is given.

Tokens are worked through in slabs along the first axis, and the long convolution a few channels
at a time. What is held whole (the gated signal, the filter, their convolution) is stored in fp32.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.workloads.fftconv import reference as fftconv
from sweep.workloads.shared.pieces import piece_elements, transient

NETWORK = "mixer.global_conv.kernel."
NETWORK_LAYERS = ("positional_embedding.linear", "hidden_linears.0", "hidden_linears.1")
SHORTCUT = "mixer.global_conv.shortcut"
NORM = "mixer.pixelhyena_norm."
OUTPUT_NORM = "mixer.output_norm.weight"
MASK = "mixer.global_conv.mask.std_param"


def hyena(
    weights: Mapping[str, Tensor],
    x: Tensor,
    grid: str,
    causal: bool,
    gated: bool = False,
    circular: bool = False,
) -> Iterator[Tensor]:
    """The output for `x` of [B, *R, C], as consecutive pieces [B, T, C] of the tokens."""
    rows = max(1, piece_elements(x.device) // x[:, 0].numel())
    slabs = [range(x.shape[1])[start : start + rows] for start in range(0, x.shape[1], rows)]
    u = torch.cat([transient(_signal, weights, x, slab, causal, gated) for slab in slabs], dim=2)
    double = grid == "double" and not circular
    h = long_filter(weights, [n if double else (n + 1) // 2 for n in x.shape[1:-1]], causal, gated)
    mixed = [group.split(rows, 2) for group in long_conv(u, h, weights[SHORTCUT], causal, circular)]
    del u, h
    for slab, *channels in zip(slabs, *mixed, strict=True):
        yield transient(_projected, weights, x, slab, causal, gated, *channels)


def last_token(
    weights: Mapping[str, Tensor], pieces: Iterable[Tensor], length: int, grid: str, gated: bool
) -> Tensor:
    """The causal layer's last output [B, 1, C], for `length` tokens in pieces of [B, T, C].

    It is the sum over the taps, with no transform, and holds one piece at a time.
    """
    radius = length - 1 if grid == "double" else (length - 1) // 2
    std = _within_bounds(weights[MASK], 1 / max(1, radius)) if gated else None
    total, later = weights[SHORTCUT].new_zeros(()), length
    before: list[Tensor] = []
    for piece in pieces:
        x = torch.cat([*before, piece], dim=1)
        before, later = [x[:, -2:]], later - piece.shape[1]
        lags = torch.arange(later, max(later, min(later + piece.shape[1], radius + 1)))
        if len(lags):
            u = _signal(weights, x, range(x.shape[1])[-len(lags) :], True, gated).to(total.dtype)
            points = lags.flip(0).to(x.device, torch.float64)
            total = total + (
                u * _taps(weights, std, points / radius if radius else points - 1)
            ).sum(2)
    mixed = total + weights[SHORTCUT] * u[:, :, -1]
    return _projected(weights, x, range(x.shape[1])[-1:], True, gated, mixed[:, :, None])


def long_conv(u: Tensor, h: Tensor, shortcut: Tensor, causal: bool, circular: bool) -> list[Tensor]:
    """For `u` of [B, C, *R] and `h` of [C, *K], in the shortcut's precision: groups of channels."""
    group = fftconv.channels_in_group(u)
    operands = zip(u.split(group, 1), h.split(group), shortcut.split(group), strict=True)
    return [transient(_long_conv, *channels, causal, circular) for channels in operands]


def long_filter(
    weights: Mapping[str, Tensor], halves: Sequence[int], causal: bool, masked: bool = False
) -> Tensor:
    """The network's value at every tap, on a grid of 2G - 1 points for each half G: [C, *K]."""
    device = weights[SHORTCUT].device
    axes = [torch.linspace(-1, 1, 2 * g - 1, dtype=torch.float64, device=device) for g in halves]
    if causal:
        axes[0] = axes[0][halves[0] - 1 :]
    width = max(weights[NETWORK + "out_linear.weight"].shape)
    rows = max(1, piece_elements(device) // (width * math.prod(map(len, axes[1:]))))
    std = _within_bounds(weights[MASK], 1 / max(1, max(halves) - 1)) if masked else None
    return torch.cat(
        [transient(_taps, weights, std, part, *axes[1:]) for part in axes[0].split(rows)], 1
    )


def _within_bounds(std: Tensor, step: float) -> Tensor:
    """The mask is at least 0.1 a step from its centre, and at most 0.95 at 1.

    A value beyond that counts as the bound, and gets the gradient that the bound would.
    """
    least, most = step / math.sqrt(2 * math.log(10)), 1 / math.sqrt(2 * math.log(20 / 19))
    return (std - std.detach()) + std.detach().clip(least, most)


def _taps(weights: Mapping[str, Tensor], std: Tensor | None, *axes: Tensor) -> Tensor:
    points = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1).to(weights[SHORTCUT].dtype)
    values = points
    for layer in NETWORK_LAYERS:
        values = _affine(weights, layer, values).sin()
    values = _affine(weights, "out_linear", values)
    if std is not None:
        values = values * (points[..., None] / std).square().sum(-2).div(-2).exp()
    return values.movedim(-1, 0).float().contiguous()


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


def _signal(
    weights: Mapping[str, Tensor], x: Tensor, slab: range, causal: bool, gated: bool
) -> Tensor:
    """LayerNorm(q * k), or RMSNorm(L2(q) * SiLU(k))."""
    q, k = (_short_conv(weights, x, slab, causal, part) for part in range(2))
    if gated:
        length = q.square().sum(1, keepdim=True).clip(1e-24).sqrt()
        return _rms_norm(q / length * k * k.sigmoid(), weights[NORM + "weight"]).float()
    product = q * k
    centred = product - product.mean(1, keepdim=True)
    unit = centred / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt()
    gain, bias = (_per_channel(weights[NORM + name], unit) for name in ("weight", "bias"))
    return (unit * gain + bias).float()


def _rms_norm(values: Tensor, gain: Tensor) -> Tensor:
    unit = values / (values.square().mean(1, keepdim=True) + 1e-6).sqrt()
    return unit * _per_channel(gain, unit)


def _long_conv(u: Tensor, h: Tensor, shortcut: Tensor, causal: bool, circular: bool) -> Tensor:
    return fftconv.long_conv(u, h[None], shortcut, causal, circular).float()


def _projected(
    weights: Mapping[str, Tensor],
    x: Tensor,
    slab: range,
    causal: bool,
    gated: bool,
    *channels: Tensor,
) -> Tensor:
    mixed, v = torch.cat(channels, dim=1), _short_conv(weights, x, slab, causal, 2)
    y = _rms_norm(mixed * v.sigmoid(), weights[OUTPUT_NORM]) if gated else mixed * v
    return y.flatten(2).mT @ weights["out_proj.weight"].T


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 2))
