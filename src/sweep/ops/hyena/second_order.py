"""The whole layer's gradients in plain PyTorch, for when they are to be differentiated in turn."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.backends.causal_conv1d import TORCH
from sweep.ops.hyena.pytorch import (
    L2_EPS,
    NORM_EPS,
    RMS_EPS,
    FilterWeights,
    TokenWeights,
    axis_coordinates,
    grid_radii,
    short_conv,
)
from sweep.ops.long_conv.pytorch import fftconv_torch


def differentiable_gradients(
    grad: Tensor,
    x: Tensor,
    weights: Sequence[Tensor],
    network: Sequence[Tensor],
    grid: str,
    causal: bool,
) -> list[Tensor | None]:
    """Those of `x`, `weights` and `network`, with None for any that needs none."""
    # Views tell apart the uses of a tensor that is given twice.
    operands = [each.view_as(each) for each in (x, *weights, *network)]
    with torch.autocast(x.device.type, enabled=False):
        wide, *rest = (each.float() for each in operands)
        filter_weights = FilterWeights(*rest[len(weights) :])
        own = TokenWeights.of(rest[: len(weights)], filter_weights.gated)
        y = _layer(wide, own, filter_weights, grid, causal)
    wanted = [each for each in operands if each.requires_grad]
    found = iter(torch.autograd.grad(y, wanted, grad.float(), create_graph=True))
    return [next(found) if each.requires_grad else None for each in operands]


def _layer(x: Tensor, own: TokenWeights, network: FilterWeights, grid: str, causal: bool) -> Tensor:
    qkv = short_conv(TORCH.name, F.linear(x, own.qkv).movedim(-1, 1), own.short_conv, None, causal)
    q, k, v = qkv.movedim(1, -1).chunk(3, dim=-1)
    width = x.shape[-1:]
    if network.gated:
        u = F.normalize(q, dim=-1, eps=L2_EPS) * F.silu(k)
        u = F.rms_norm(u, width, own.norm_weight, RMS_EPS)
    else:
        u = F.layer_norm(q * k, width, own.norm_weight, own.norm_bias, NORM_EPS)
    h = _filter(network, grid_radii(x.shape[1:-1], grid), causal)
    y = fftconv_torch(u.movedim(-1, 1), h, network.shortcut, causal=causal).movedim(1, -1)
    y = F.rms_norm(y * v.sigmoid(), width, own.output_norm, RMS_EPS) if network.gated else y * v
    return F.linear(y, own.out)


def _filter(network: FilterWeights, radii: Sequence[int], causal: bool) -> Tensor:
    axes = [axis_coordinates(radius, None, causal, network.shortcut) for radius in radii]
    coordinates = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)
    # A matrix product may be in TF32, which cannot tell coordinates apart.
    hidden = (coordinates.unsqueeze(-2) * network.embed_weight).sum(-1) + network.embed_bias
    for weight, bias in zip(network[2:8:2], network[3:8:2], strict=True):
        hidden = F.linear(hidden.sin(), weight, bias)
    if network.std is not None:
        hidden = hidden * (coordinates.square() @ (-0.5 / network.std.square())).exp()
    return hidden.movedim(-1, 0).unsqueeze(0)
