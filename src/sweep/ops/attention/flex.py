"""The backend `flex`. Its masks are written down by blocks: `create_block_mask` visits every logit.

With a window in 2D or 3D, tokens are put in the order of their tiles, so that a block of queries is
a box, and needs few blocks of keys. In raster order it would be a line.

A window's tables are kept for each shape until the process ends: 2 MiB at 256K tokens with a window
of 4K. A causal call with no window writes its own each time: up to three of (L / 128)² int32
values, which is 0.25 GiB each at 1M tokens.
"""

import functools
import math
from collections.abc import Callable, Sequence

import torch
import torch._dynamo.config
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, FlexKernelOptions, flex_attention

from sweep.backends.shared.window_tiles import FLEX_TILE, tile_shape, tiles_in_reach
from sweep.ops.attention.mask import Mask

Sizes = tuple[int, ...]

_MANY_COMPILES = 1 << 20


def flex(q: Tensor, k: Tensor, v: Tensor, mask: Mask) -> Tensor:
    """FlexAttention, compiled for each shape."""
    if torch.compiler.is_compiling():
        return _core(q, k, v, mask, *window_blocks(mask, q.device))
    tile, blocks = _kept_window_blocks(mask, q.device)
    # Past the default limit of 8 shapes, torch would run it eagerly and store every logit.
    with torch._dynamo.config.patch(
        recompile_limit=_MANY_COMPILES, accumulated_recompile_limit=_MANY_COMPILES
    ):
        return _compiled_core()(q, k, v, mask, tile, blocks)


@functools.cache
def _compiled_core() -> Callable[..., Tensor]:
    return torch.compile(_core, dynamic=False, fullgraph=True)


def _core(
    q: Tensor, k: Tensor, v: Tensor, mask: Mask, tile: Sizes, blocks: BlockMask | None
) -> Tensor:
    if mask.causal and not mask.window:  # Its tables grow with L², so they are not kept.
        blocks = causal_block_mask(q.shape[1], q.device)
    if len(tile) > 1:
        q, k, v = (_by_tiles(part, mask.extents, tile) for part in (q, k, v))
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    grouped = k.shape[1] != q.shape[1]
    # Below 128 tokens it would take its kernel for decoding, whose tiles grow with a group.
    options: FlexKernelOptions = {"BACKEND": "TRITON" if grouped or mask.window else "AUTO"}
    out = flex_attention(
        q, k, v, block_mask=blocks, scale=1.0, enable_gqa=grouped, kernel_options=options
    )
    assert isinstance(out, Tensor)
    out = out.transpose(1, 2)
    return _by_rows(out, mask.extents, tile) if len(tile) > 1 else out


def causal_block_mask(length: int, device: torch.device) -> BlockMask:
    count = (length + FLEX_TILE - 1) // FLEX_TILE
    blocks = torch.arange(count, dtype=torch.int32, device=device).view(1, 1, count)
    one_each = torch.ones_like(blocks)
    from_diagonal = (blocks.unsqueeze(-1) + blocks.unsqueeze(-2)) % count
    return BlockMask(
        seq_lengths=(length, length),
        kv_num_blocks=one_each,
        kv_indices=from_diagonal,
        full_kv_num_blocks=blocks,
        full_kv_indices=blocks.unsqueeze(-2).repeat(1, 1, count, 1),
        q_num_blocks=one_each,
        q_indices=from_diagonal,
        full_q_num_blocks=count - 1 - blocks,
        full_q_indices=(from_diagonal + 1) % count,
        BLOCK_SIZE=(FLEX_TILE, FLEX_TILE),
        mask_mod=_is_not_later,
    )


def _is_not_later(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
    return key <= query


def window_blocks(mask: Mask, device: torch.device) -> tuple[Sizes, BlockMask | None]:
    """The tile, and the mask for tokens in the order of such tiles. Nothing without a window."""
    if not mask.window:
        return (), None
    extents, (back, ahead) = mask.extents, mask.sides
    tile = tile_shape(extents, mask.window, mask.causal, FLEX_TILE)
    counts = _counts(extents, tile)
    length = extents[0] if len(extents) == 1 else math.prod(counts) * FLEX_TILE

    def sees(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        conditions = []
        for axis, extent in enumerate(extents):
            here, there = (_coordinate(index, counts, tile, axis) for index in (query, key))
            conditions += [there >= here - back, there <= here + ahead]
            if extent % tile[axis]:
                conditions.append(there < extent)
        return functools.reduce(torch.logical_and, conditions)

    of_queries = _tables(extents, tile, back, ahead, device)
    of_keys = _tables(extents, tile, ahead, back, device)
    return tile, BlockMask(
        seq_lengths=(length, length),
        kv_num_blocks=of_queries[0],
        kv_indices=of_queries[1],
        full_kv_num_blocks=of_queries[2],
        full_kv_indices=of_queries[3],
        q_num_blocks=of_keys[0],
        q_indices=of_keys[1],
        full_q_num_blocks=of_keys[2],
        full_q_indices=of_keys[3],
        BLOCK_SIZE=(FLEX_TILE, FLEX_TILE),
        mask_mod=sees,
    )


@functools.cache  # It never drops an entry, since a CUDA graph may read it.
def _kept_window_blocks(mask: Mask, device: torch.device) -> tuple[Sizes, BlockMask | None]:
    with torch.inference_mode(False):  # A later call may have gradients.
        return window_blocks(mask, device)


def _tables(
    extents: Sizes, tile: Sizes, back: int, ahead: int, device: torch.device
) -> list[Tensor]:
    """For each tile: the count and the indices of those that it sees in part, then wholly."""
    index = torch.zeros(1, 1, dtype=torch.int32, device=device)
    some = every = index == 0
    for extent, side, count in zip(extents, tile, _counts(extents, tile), strict=True):
        before, after = tiles_in_reach(back + 1, side), tiles_in_reach(ahead + 1, side)
        span = min(count, before + 1 + after)
        own = torch.arange(count, dtype=torch.int32, device=device).unsqueeze(1)
        steps = torch.arange(span, dtype=torch.int32, device=device)
        other = (own - before).clamp(0, count - span) + steps
        gap = other - own
        unpadded = (torch.maximum(own, other) + 1) * side <= extent
        inside = ((1 - gap) * side <= back + 1) & ((1 + gap) * side <= ahead + 1)
        index = _outer(torch.add, index * count, other)
        some = _outer(torch.logical_and, some, (gap >= -before) & (gap <= after))
        every = _outer(torch.logical_and, every, inside & unpadded)
    tables = []
    for chosen in (some & ~every, every):
        order = chosen.int().argsort(dim=1, descending=True, stable=True)
        tables += [chosen.sum(1, dtype=torch.int32), index.gather(1, order)]
    return [table[None, None].contiguous() for table in tables]


def _outer(join: Callable[[Tensor, Tensor], Tensor], earlier: Tensor, axis: Tensor) -> Tensor:
    """Two tables of tiles by their neighbours, as one with a further axis."""
    return join(earlier[:, None, :, None], axis[None, :, None, :]).flatten(2).flatten(0, 1)


def _counts(extents: Sizes, tile: Sizes) -> Sizes:
    return tuple(-(-extent // side) for extent, side in zip(extents, tile, strict=True))


def _coordinate(index: Tensor, counts: Sizes, tile: Sizes, axis: int) -> Tensor:
    """Along `axis`, of the token that has this `index` in the order of the tiles."""
    if len(tile) == 1:
        return index
    of_tile = index // (FLEX_TILE * math.prod(counts[axis + 1 :])) % counts[axis]
    return of_tile * tile[axis] + index // math.prod(tile[axis + 1 :]) % tile[axis]


def _by_tiles(tokens: Tensor, extents: Sizes, tile: Sizes) -> Tensor:
    """`[B, L, H, D]` from raster order, filled up to whole tiles."""
    counts, axes = _counts(extents, tile), len(tile)
    missing = [-extent % side for extent, side in zip(extents, tile, strict=True)]
    grid = F.pad(tokens.unflatten(1, extents), [0] * 4 + _interleaved([0] * axes, missing[::-1]))
    split = grid.reshape(len(tokens), *_interleaved(counts, tile), -1)
    order = [0, *range(1, 2 * axes, 2), *range(2, 2 * axes + 1, 2), 2 * axes + 1]
    return split.permute(order).reshape(len(tokens), -1, *tokens.shape[2:])


def _by_rows(tokens: Tensor, extents: Sizes, tile: Sizes) -> Tensor:
    """Undoes `_by_tiles`."""
    counts, axes = _counts(extents, tile), len(tile)
    split = tokens.reshape(len(tokens), *counts, *tile, -1)
    order = [0, *_interleaved(range(1, axes + 1), range(axes + 1, 2 * axes + 1)), 2 * axes + 1]
    padded = [count * side for count, side in zip(counts, tile, strict=True)]
    grid = split.permute(order).reshape(len(tokens), *padded, *tokens.shape[2:])
    for axis, extent in enumerate(extents):
        grid = grid.narrow(1 + axis, 0, extent)
    return grid.flatten(1, -3)


def _interleaved(first: Sequence[int], second: Sequence[int]) -> list[int]:
    return [size for pair in zip(first, second, strict=True) for size in pair]
