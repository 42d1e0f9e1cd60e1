"""Axes that wrap round.

A circular convolution of R values is the linear one with 2R - 1 taps that repeat with period R. So
only the filter changes, and every backend serves, with no further pass over the batch.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.backends.fftconv import BOUNDARIES, CIRCULAR, NO_CAUSAL_CIRCLE

Boundary = str | Sequence[str]


def circular_axes(caller: str, boundary: Boundary, axes: int, causal: bool) -> tuple[bool, ...]:
    """For each axis, whether it wraps round."""
    each = [boundary] * axes if isinstance(boundary, str) else boundary
    if (
        not isinstance(each, Sequence)
        or len(each) != axes
        or any(b not in BOUNDARIES for b in each)
    ):
        raise ValueError(
            f"{caller}: boundary must be 'zero' or 'circular', or one of them for each of the "
            f"{axes} axes, not {boundary!r}"
        )
    if causal and CIRCULAR in each:
        raise ValueError(f"{caller}: causal=True needs boundary='zero': {NO_CAUSAL_CIRCLE}")
    return tuple(one == CIRCULAR for one in each)


def periodic(h: Tensor, extents: Sequence[int], circular: Sequence[bool]) -> Tensor:
    """The filter whose linear convolution is that of `h` `[., ., *K]` with these axes wrapped."""
    for axis, (extent, wraps) in enumerate(zip(extents, circular, strict=True), 2):
        if wraps:
            first = h.shape[axis] // 2 % extent + 1
            period = _folded(h, axis, extent)
            after, _, before = period.split([first - 1, 1, extent - first], axis)
            h = torch.cat([before, period, after], axis)
    return h


def _folded(h: Tensor, axis: int, extent: int) -> Tensor:
    """Exactly `extent` taps: those that meet the same token are summed."""
    if missing := -h.shape[axis] % extent:
        h = F.pad(h, (0, 0) * (h.ndim - 1 - axis) + (0, missing))
    return h if h.shape[axis] == extent else h.unflatten(axis, (-1, extent)).sum(axis)
