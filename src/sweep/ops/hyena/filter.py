"""The filter network's kernels, forwards and backwards.

Every channel's filter is generated, and then transformed. Applying the network's last layer after
the transform would leave only 34 transforms, but in bf16 that is up to 10% off for a filter whose
features cancel.
"""

import math

import torch
from torch import Tensor

from sweep.ops.dispatch.availability import multiprocessors
from sweep.ops.dispatch.operands import in_fp32
from sweep.ops.hyena.plans import Plan, stored_taps
from sweep.ops.hyena.pytorch import FilterWeights, grid_radii

_TILE_TAPS, _SLICE_CHANNELS = 16, 32  # what a warp of the gradients takes at once
_WARPS_AT_ONCE = 8  # of them on a multiprocessor


def generate(plan: Plan, network: FilterWeights) -> Tensor:
    """The filter `[1, C, *K]`, with zeros after the taps of its last axis."""
    shape = (1, network.shortcut.shape[0], *stored_taps(plan.taps))
    h = network.shortcut.new_empty(shape, dtype=plan.planes)
    plan.forward_op("generate_filter")(h, _operands(network), plan.radii)
    return h


def gradients(plan: Plan, network: FilterWeights, h: Tensor, grad: Tensor) -> list[Tensor]:
    """Flat and in fp32, those of the linear layers in order, and then of any mask."""
    weights = _operands(network)
    sizes = [weight.numel() for weight in weights]
    slices = math.ceil(h.shape[1] / _SLICE_CHANNELS)
    tiles = math.prod(h.shape[2:-1]) * math.ceil(h.shape[-1] / _TILE_TAPS)
    warps = multiprocessors(h.device) * _WARPS_AT_ONCE
    parts = max(1, min(tiles, warps // slices))
    hidden = h.new_empty((parts, slices, sum(sizes[:6])), dtype=torch.float32)
    channels = hidden.new_empty((parts, sum(sizes[6:])))
    plan.step_op("generate_filter_backward")(hidden, channels, grad, h, weights, plan.radii)
    of_hidden, of_channels = plan.summed(hidden.flatten(0, 1)), plan.summed(channels)
    return [*of_hidden.split(sizes[:6]), *of_channels.split(sizes[6:])]


def first_taps(network: FilterWeights, length: int, grid: str, count: int) -> FilterWeights:
    """A network that gives this one's first causal taps on the double grid of `count` tokens."""
    (radius,) = grid_radii((length,), grid)
    return network.reaching([(count - 1) / radius])


def _operands(network: FilterWeights) -> list[Tensor]:
    return [in_fp32(weight) for weight in (*network[:8], network.std) if weight is not None]
