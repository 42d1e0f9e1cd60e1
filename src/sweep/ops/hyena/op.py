"""`torch.ops.seqsweep.hyena`: a backend's whole forward pass as one op.

The compiler has nothing to fuse in it, and cannot trace the loader.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from sweep.ops.dispatch.selection import implementation
from sweep.ops.hyena.pytorch import FilterWeights, TokenWeights


class WholeLayer(NamedTuple):
    """A backend that runs every step in its own kernels.

    `forward(x, weights, network, spectrum, grid, causal, dtype)` is the layer on `x` of
    `[B, *R, C]`, with products and result in `dtype`. `spectrum` is the result of
    `filter(network, extents, grid, causal, dtype)`, or None to generate the filter on the way.
    `train(x, weights, network, grid, causal, dtype)` is the same layer with gradients.
    """

    forward: Callable[
        [Tensor, TokenWeights, FilterWeights, Tensor | None, str, bool, torch.dtype], Tensor
    ]
    filter: Callable[[FilterWeights, torch.Size, str, bool, torch.dtype], Tensor]
    train: Callable[[Tensor, TokenWeights, FilterWeights, str, bool, torch.dtype], Tensor]


def _forward(
    x: Tensor,
    weights: list[Tensor],
    network: list[Tensor],
    spectrum: Tensor | None,
    grid: str,
    causal: bool,
    dtype: torch.dtype,
    backend: str,
) -> Tensor:
    whole: WholeLayer = implementation("hyena", backend)
    filter_weights = FilterWeights(*network)
    token_weights = TokenWeights.of(weights, filter_weights.gated)
    return whole.forward(x, token_weights, filter_weights, spectrum, grid, causal, dtype)


hyena_op = torch.library.custom_op("seqsweep::hyena", _forward, mutates_args=())
hyena_op.register_fake(lambda x, *rest: x.new_empty(x.shape, dtype=rest[-2]))
