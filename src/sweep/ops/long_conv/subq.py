"""fftconv on NVIDIA's subquadratic-ops: the backends `subq_ops_fused` and `subq_ops`.

The package's functions have their own gradients and fakes, and none takes a shortcut. Their size
limits in backends/fftconv.py are taken from the package's own checks and messages.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.ops.long_conv.filters import reached, with_one_filter, with_shortcut
from sweep.ops.long_conv.geometry import filter_center
from sweep.ops.long_conv.kernels import LongConv

_LEAST_TILE = 8
# The lengths that `fft_conv1d` takes with any filter, in every release and on every card.
_CENTERED_LENGTHS = (16, 4096)


def tile_side(extents: Sequence[int]) -> int:
    """The side of the square that the fused kernel transforms: twice a power of two."""
    tile = _LEAST_TILE
    while tile < 2 * max(extents):
        tile *= 2
    return tile


def fftconv_subq_fused(u: Tensor, h: Tensor, shortcut: Tensor | None, *, causal: bool) -> Tensor:
    """2D in the dtype of `u`. The kernel crops from its tile's middle, so the centre goes there."""
    from subquadratic_ops_torch.fused_fft_conv2d import fused_fft_conv2d

    h = reached(u, h, causal)
    tile = tile_side(u.shape[2:])
    middle = tile // 2
    margins = [middle - half for k in reversed(h.shape[2:]) for half in (k // 2, (k + 1) // 2)]
    # Padding every side at once spares the package a second copy.
    filled = F.pad(h.to(u.dtype), margins)
    if shortcut is not None:
        filled[:, :, middle, middle].add_(shortcut)
    y: Tensor = fused_fft_conv2d(u, filled, fft_size=tile)
    return y


def fftconv_subq(u: Tensor, h: Tensor, shortcut: Tensor | None, *, causal: bool) -> Tensor:
    """1D and 2D in fp32, which is all that the 2D kernel has, and how nvSubquadratic calls both."""
    from subquadratic_ops_torch.fft_conv2d import fft_conv2d

    h = with_shortcut(u, h, shortcut, causal, torch.float32)
    y: Tensor = fft_conv2d(u.float(), h) if u.ndim == 4 else _along_one_axis(u.float(), h, causal)
    return y.to(u.dtype)


def _along_one_axis(u: Tensor, h: Tensor, causal: bool) -> Tensor:
    from subquadratic_ops_torch.fft_causal_conv1d import fft_causal_conv1d
    from subquadratic_ops_torch.fft_conv1d import fft_conv1d

    x, weight = with_one_filter(u, h)
    y: Tensor
    if causal:
        y = fft_causal_conv1d(x, weight)
    elif _CENTERED_LENGTHS[0] <= u.shape[2] <= _CENTERED_LENGTHS[1]:
        y = fft_conv1d(x, weight)
    else:
        center = filter_center(h.shape[2], causal)
        y = fft_causal_conv1d(F.pad(x, (0, center)), weight)[..., center:]
    return y.reshape(u.shape)


FUSED = LongConv(fftconv_subq_fused, sizes=lambda window, *_: [tile_side(window.extents)] * 2)
GENERAL = LongConv(fftconv_subq)
