"""fftconv's backend `native_fused`: one launch forwards and one backwards."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sweep.backends.shared.fused_tile import LAST_RADIX, Tile
from sweep.core.units import rounded_up
from sweep.ops.dispatch.availability import multiprocessors, shared_bytes
from sweep.ops.dispatch.operands import aligned
from sweep.ops.loading import loader
from sweep.ops.loading.library import DTYPES, Constants
from sweep.ops.long_conv.geometry import Window
from sweep.ops.long_conv.kernels import Gradients, LongConv

_LIBRARY = "long_conv/fused"
# With fewer for each multiprocessor, the batch is cut into groups. Each transforms the filter anew.
_LEAST_THREADS = 256
_WARP = 32
_LONG_TILE_THREADS = 256  # from twice as many butterflies on, they need 255 registers each
_MOST_BUTTERFLIES_IN_THREES = 576  # larger tiles would leave a multiprocessor too few warps
_MOST_LOADS = 22  # of one input by one thread; more spill registers


class _Launch(NamedTuple):
    constants: Constants
    group_size: int  # the samples that one block goes through
    groups: int


def convolve_fused(
    u: Tensor, h: Tensor, shortcut: Tensor | None, window: Window, dtype: torch.dtype
) -> Tensor:
    """`LongConv.convolve`, for a window of u's extents and a result of u's dtype."""
    u, h, shortcut = _readable(u, h, shortcut)
    constants, group_size, _ = _launch(u.shape, h.shape, window, u.dtype, h.dtype, u.device)
    y = torch.empty_like(u)
    loader.op(_LIBRARY, "fused_conv", constants)(y, u, h, shortcut, window.starts, group_size)
    return y


def gradients_fused(
    grad: Tensor,
    u: Tensor,
    h: Tensor,
    shortcut: Tensor | None,
    window: Window,
    needed: Sequence[bool],
) -> Gradients:
    """`LongConv.gradients`. Groups that share a filter give parts in fp32, which are added up.

    The kernel uses no atomics, so results repeat to the bit. It computes the filter's gradient even
    where that is not needed.
    """
    u, h, shortcut = _readable(u, h, shortcut)
    constants, group_size, groups = _launch(u.shape, h.shape, window, u.dtype, h.dtype, u.device)
    grad = grad.contiguous()
    if ("staged", 1) in constants:
        grad, u = aligned(grad), aligned(u)
    grad_u = torch.empty_like(u) if needed[0] else None
    if groups == 1:
        grad_h, grad_shortcut = torch.empty_like(h), h.new_empty(h.shape[1])
    else:
        grad_h = h.new_empty((groups, *h.shape[1:]), dtype=torch.float32)
        grad_shortcut = h.new_empty((groups, h.shape[1]), dtype=torch.float32)
    loader.op(_LIBRARY, "fused_conv_backward", constants)(
        grad_u, grad_h, grad_shortcut, grad, u, h, shortcut, window.starts, group_size
    )
    if groups > 1:
        if needed[1] and h.shape[0] == 1:
            grad_h = grad_h.sum(0, keepdim=True)
        if needed[2]:
            grad_shortcut = grad_shortcut.sum(0)
    return grad_u, grad_h if needed[1] else None, grad_shortcut if needed[2] else None


def _readable(
    u: Tensor, h: Tensor, shortcut: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """All contiguous, with filter and shortcut in one dtype that the kernels take."""
    if h.dtype not in DTYPES or (shortcut is not None and shortcut.dtype != h.dtype):
        h, shortcut = h.float(), None if shortcut is None else shortcut.float()
    return u.contiguous(), h.contiguous(), None if shortcut is None else shortcut.contiguous()


@functools.lru_cache(maxsize=1024)
def _launch(
    u_shape: torch.Size,
    h_shape: torch.Size,
    window: Window,
    u_dtype: torch.dtype,
    h_dtype: torch.dtype,
    device: torch.device,
) -> _Launch:
    batch, channels, *extents = u_shape
    tile = Tile.holding(extents, window.least_shape(extents, h_shape[2:]))
    constants = tile_constants(tile, tuple(extents) == tile.live, u_dtype, h_dtype, device)
    if h_shape[0] > 1:
        return _Launch(constants, 1, batch)
    wanted = multiprocessors(device) * _LEAST_THREADS
    in_group = math.ceil(channels / tile.channels) * min(block_threads(tile), _LEAST_THREADS)
    group_size = math.ceil(batch / math.ceil(wanted / in_group))
    return _Launch(constants, group_size, math.ceil(batch / group_size))


def block_threads(tile: Tile) -> int:
    """Each has up to three butterflies of the last stage, as suits the other stages' counts."""
    butterflies = tile.points // LAST_RADIX[len(tile.padded)]
    if len(tile.padded) == 1 and butterflies >= 2 * _LONG_TILE_THREADS:
        return _LONG_TILE_THREADS
    if len(tile.padded) == 1 or butterflies <= 2 * _WARP:
        return rounded_up(butterflies, _WARP)
    in_threes = butterflies.bit_count() > 1 and butterflies <= _MOST_BUTTERFLIES_IN_THREES
    count = max(2 * _WARP, rounded_up(math.ceil(butterflies / (3 if in_threes else 2)), _WARP))
    return count if math.prod(tile.live) <= _MOST_LOADS * count else 2 * count


def tile_constants(
    tile: Tile, exact: bool, u_dtype: torch.dtype, h_dtype: torch.dtype, device: torch.device
) -> Constants:
    """What a binary is compiled for. With `exact`, every input has the extents `tile.live`."""
    padded, live = ((*sizes, tile.channels)[:2] for sizes in (tile.padded, tile.live))
    # With one tile, a block has too few warps to hide its loads, but may have room to stage them.
    with_staging = tile.shared_bytes(backward=True) + tile.live[0] * u_dtype.itemsize
    staged = exact and tile.backward_tiles == 1 and with_staging <= shared_bytes(device)
    return (
        ("rank", len(tile.padded)),
        ("padded_y", padded[0]),
        ("padded_x", padded[1]),
        ("live_y", live[0]),
        ("live_x", live[1]),
        ("exact", int(exact)),
        ("threads", block_threads(tile)),
        ("tiles", tile.backward_tiles),
        ("staged", int(staged)),
        ("signal", DTYPES[u_dtype]),
        ("filter", DTYPES[h_dtype]),
    )


def _sizes(window: Window, taps: Sequence[int], _: torch.device) -> Sequence[int]:
    return Tile.holding(window.extents, window.least_shape(window.extents, taps)).padded


FUSED = LongConv(convolve=convolve_fused, gradients=gradients_fused, sizes=_sizes)
