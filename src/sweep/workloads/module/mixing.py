"""Changes one token of the input, and sees which outputs follow. It needs no reference."""

from collections.abc import Callable

import torch
from torch import Tensor

from sweep.workloads.bench import Mixing
from sweep.workloads.module.layout import LAYOUTS

# The changed token is this many times larger than the rest, to show through 16-bit rounding.
LOUDNESS = 8.0


def as_grid(tensor: Tensor, layout: str) -> Tensor:
    """A view [B, *R, C] or [B, L, C]."""
    order = LAYOUTS[layout]
    return tensor.movedim((order.batch, order.channels), (0, -1))


def find_mixing(output: Callable[[], Tensor], x: Tensor, layout: str, limit: float) -> Mixing:
    """`output` calls the layer on `x`, and must return its tokens. `limit` bounds its rounding.

    The token lies in the middle, so that a causal layer passes it on in either direction.
    """
    original = x.clone()
    grid = as_grid(x, layout)
    place = (0, *((extent - 1) // 2 for extent in grid.shape[1:-1]))

    def call(token: Tensor | None) -> Tensor:
        x.copy_(original)  # The layer may have overwritten it.
        if token is not None:
            grid[place] = token
        with torch.random.fork_rng([x.device] if x.is_cuda else []):  # Dropout draws the same.
            return as_grid(output(), layout).to(torch.float32, copy=True)

    loud = LOUDNESS * torch.randn_like(grid[place])
    before = call(None)
    moved = call(loud).sub_(before).abs_()
    moved[place] = 0
    # Rounding alone crosses samples, where they share a scale, a transform or an expert's product.
    rounding = limit * before.abs().max()
    crosses = bool((moved[1:] > rounding).any())
    if crosses and (call(None).sub_(before).abs_()[1:] > rounding).any():
        crosses = False  # Its output differs from call to call anyway.
    is_alone = grid[0, ..., 0].numel() == 1
    return Mixing(
        is_alone or bool(moved[0].any()), crosses, f"`layout: {layout}`, {LAYOUTS[layout].axes}"
    )
