"""The backend `sdpa`. A window is one call for each tile of queries, on the keys around it."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from sweep.backends.shared.window_tiles import SDPA_TILES, tile_shape, tiles_in_reach
from sweep.ops.attention.mask import Mask
from sweep.ops.dispatch.selection import needs_gradients, needs_plain_pytorch

_HEAD_BYTES = 16
_MOST_FLASH_HEAD = 256
# The compiler would unroll the loop over more.
_MOST_TRACED_TILES = 8
# Not cuDNN's, which plans for each shape. The tiles at a grid's edges have dozens.
_TILE_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def sdpa(q: Tensor, k: Tensor, v: Tensor, mask: Mask) -> Tensor:
    """PyTorch's own choice of kernel."""
    heads, head_dim = q.shape[-2:]
    # Its flash kernel takes grouped queries and pads a head. Its memory-efficient kernel does
    # neither, and the call would fall to the one that stores every logit.
    if mask.window or not _has_flash_kernel(q):
        if k.shape[-2] != heads:
            k, v = (part.repeat_interleave(heads // k.shape[-2], dim=-2) for part in (k, v))
        if missing := -head_dim % (_HEAD_BYTES // q.element_size()):
            q, k, v = (F.pad(part, (0, missing)) for part in (q, k, v))
    if not mask.window:
        out = _attend(q, k, v, None, mask.causal)
    elif q.shape[1] <= _MOST_TRACED_TILES * _tile_tokens(q):
        out = _in_tiles(q, k, v, mask)
    else:
        out = _in_untraced_tiles(q, k, v, mask)
    return out[..., :head_dim]


def _has_flash_kernel(q: Tensor) -> bool:
    if not q.is_cuda:
        return True
    fits = q.element_size() == 2 and q.shape[-1] <= _MOST_FLASH_HEAD
    return bool(fits and _is_ampere_or_later(q.device))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_ampere_or_later(device: torch.device) -> bool:
    return torch.cuda.get_device_capability(device)[0] >= 8


def _attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, causal: bool) -> Tensor:
    grouped = True if k.shape[2] != q.shape[2] else False  # noqa: SIM210 (it may be symbolic)
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    return F.scaled_dot_product_attention(
        q, k, v, attn_mask=bias, is_causal=causal, scale=1.0, enable_gqa=grouped
    ).transpose(1, 2)


def _tile_tokens(q: Tensor) -> int:
    return SDPA_TILES["cpu" if q.is_cpu else "cuda"]


def _in_tiles(q: Tensor, k: Tensor, v: Tensor, mask: Mask) -> Tensor:
    box = tile_shape(mask.extents, mask.window, mask.causal, _tile_tokens(q))
    tiles = _Tiles(mask, [min(pair) for pair in zip(box, mask.extents, strict=True)], q)
    grids = [part.unflatten(1, mask.extents) for part in (q, k, v)]
    return tiles.attend((), *grids).flatten(1, -3)


_in_untraced_tiles = torch.compiler.disable(_in_tiles)

# Along one axis: the rows and the columns of the bias that a tile and its keys have.
Place = tuple[slice, slice]


class _Tiles:
    """Splits one axis after another. A slice of the whole would cost its size in each gradient."""

    def __init__(self, mask: Mask, tile: list[int], like: Tensor) -> None:
        self.tile = tile
        self.sides = [[min(side, extent - 1) for side in mask.sides] for extent in mask.extents]
        self.bias = self._bias(like)

    def attend(self, places: tuple[Place, ...], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """For grids `[B, *R, H, D]` that are one tile wide along the axes that have `places`."""
        axis = len(places)
        if axis == len(self.tile):
            return self._attend_tile(places, q, k, v)
        side, sides = self.tile[axis], self.sides[axis]
        before, after = (tiles_in_reach(reach + 1, side) for reach in sides)
        recompute = axis == 0 and needs_gradients((q, k, v)) and not needs_plain_pytorch()
        queries, keys, values = (part.split(side, 1 + axis) for part in (q, k, v))
        outputs = []
        for index, slab in enumerate(queries):
            near = slice(max(index - before, 0), index + after + 1)
            attend = functools.partial(self._attend_slab, places, (index - near.start) * side)
            operands = (slab, *keys[near], *values[near])
            if recompute:
                y = checkpoint(attend, *operands, use_reentrant=False, preserve_rng_state=False)
            else:
                y = attend(*operands)
            outputs.append(y)
        return torch.cat(outputs, 1 + axis)

    def _attend_slab(
        self, places: tuple[Place, ...], offset: int, q: Tensor, *near: Tensor
    ) -> Tensor:
        """`near` has slabs of keys and then of values, which begin `offset` before the queries."""
        dim, (back, ahead) = 1 + len(places), self.sides[len(places)]
        k, v = torch.cat(near[: len(near) // 2], dim), torch.cat(near[len(near) // 2 :], dim)
        start = max(offset - back, 0)
        count = min(offset + q.shape[dim] + ahead, k.shape[dim]) - start
        column = start - offset + back
        place = (slice(q.shape[dim]), slice(column, column + count))
        k, v = k.narrow(dim, start, count), v.narrow(dim, start, count)
        return self.attend((*places, place), q, k, v)

    def _attend_tile(self, places: tuple[Place, ...], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        bias = self.bias[(*[rows for rows, _ in places], *[columns for _, columns in places])]
        if bias.shape != self.bias.shape:  # A GPU's kernel needs it aligned.
            bias = bias.clone(memory_format=torch.contiguous_format)
        rows, k, v = (part.flatten(1, -3) for part in (q, k, v))
        with sdpa_kernel(_TILE_KERNELS):
            y = _attend(rows, k, v, bias.view(1, 1, rows.shape[1], -1), False)
        return y.reshape(q.shape)

    def _bias(self, like: Tensor) -> Tensor:
        """For a tile away from every edge: an axis of queries and one of keys for each of R."""
        axes = len(self.tile)
        bias = like.new_zeros([1] * 2 * axes)
        for axis, (side, (back, ahead)) in enumerate(zip(self.tile, self.sides, strict=True)):
            hidden = like.new_full((side, side + back + ahead), -math.inf)
            shape = [1] * 2 * axes
            shape[axis], shape[axes + axis] = hidden.shape
            bias = bias + (hidden.tril(-1) + hidden.triu(back + ahead + 1)).view(shape)
        return bias.contiguous()
