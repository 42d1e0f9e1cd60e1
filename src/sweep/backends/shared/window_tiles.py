"""Cuts a grid of tokens into tiles, so that windowed attention computes few scores in vain."""

import itertools
import math
from collections.abc import Sequence

from sweep.core.units import rounded_up

FLEX_TILE = 128
# One call of `scaled_dot_product_attention`: it suits a CPU's cache, or fills a GPU.
SDPA_TILES = {"cpu": 256, "cuda": 2048}


def tile_shape(extents: Sequence[int], window: int, causal: bool, tokens: int) -> tuple[int, ...]:
    """The box of `tokens`, a power of two, that leaves the fewest scores to compute."""
    sides = [2**power for power in range(tokens.bit_length())]
    boxes = itertools.product(*[sides] * len(extents))
    costs = [(tiled_scores(extents, window, causal, b), b) for b in boxes if math.prod(b) == tokens]
    return min(costs)[1]


def tiles_in_reach(window: int, side: int) -> int:
    """How many tiles away along an axis a query's last key can lie."""
    return -(-(window - 1) // side)


def tiled_scores(extents: Sequence[int], window: int, causal: bool, tile: Sequence[int]) -> int:
    """Those of one head, if each tile of queries meets every tile that has a key for it."""
    scores = 1
    for extent, side in zip(extents, tile, strict=True):
        padded = rounded_up(extent, side)
        span = 1 + tiles_in_reach(window, side) * (1 if causal else 2)
        scores *= padded * min(padded, span * side)
    return scores
