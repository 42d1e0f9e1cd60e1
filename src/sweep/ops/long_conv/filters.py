"""Brings a filter into the form that other packages' kernels take."""

import torch
from torch import Tensor

from sweep.ops.long_conv.geometry import Window, reached_taps


def reached(u: Tensor, h: Tensor, causal: bool) -> Tensor:
    """Without the taps that reach no kept value. A package may refuse so long a filter."""
    taps = reached_taps(u.shape[2:], h.shape[2:], causal)
    return h if taps is None else h[:, :, *taps]


def with_shortcut(
    u: Tensor, h: Tensor, shortcut: Tensor | None, causal: bool, dtype: torch.dtype
) -> Tensor:
    """Contiguous, with the shortcut in its centre tap. That spares passes over the batch."""
    h = reached(u, h, causal)
    h = h.to(dtype, memory_format=torch.contiguous_format, copy=shortcut is not None)
    if shortcut is not None:
        Window.of(u.shape[2:], h.shape[2:], causal).center_of(h).add_(shortcut)
    return h


def with_one_filter(u: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
    """For kernels that share a filter of `[C, K]`: samples with their own become channels."""
    return u if h.shape[0] == 1 else u.flatten(0, 1)[None], h.flatten(0, 1)
