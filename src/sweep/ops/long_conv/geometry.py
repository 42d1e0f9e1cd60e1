"""The sizes of a long convolution: how far its filter reaches, and the transform that holds it."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor


class Window(NamedTuple):
    """The part of a full linear convolution that is kept, along each axis."""

    starts: tuple[int, ...]
    extents: tuple[int, ...]

    @classmethod
    def of(cls, extents: Sequence[int], taps: Sequence[int], causal: bool) -> "Window":
        """The one that `fftconv` keeps."""
        return cls(tuple(filter_center(count, causal) for count in taps), tuple(extents))

    def least_shape(self, extents: Sequence[int], taps: Sequence[int]) -> tuple[int, ...]:
        """The least sizes at which a circular convolution wraps round only outside the window."""
        axes = zip(self.starts, self.extents, extents, taps, strict=True)
        return tuple(max(start + kept, r + k - 1 - start) for start, kept, r, k in axes)

    def center_of(self, h: Tensor) -> Tensor:
        """A view of the taps of `[., ., *K, ...]` that weigh a token's own value."""
        for start in self.starts:
            h = h.select(2, start)
        return h

    def transform_shape(self, extents: Sequence[int], taps: Sequence[int]) -> tuple[int, ...]:
        """Those sizes, rounded up to ones that transform quickly."""
        return tuple(map(smooth_size, self.least_shape(extents, taps)))


def smooth_size(least: int) -> int:
    """The smallest even size from `least` on whose prime factors are 2, 3 and 5."""
    best = max(2, 2 * least)
    fives = 2
    while fives < best:
        threes = fives
        while threes < best:
            size = threes
            while size < least:
                size *= 2
            best = min(best, size)
            threes *= 3
        fives *= 5
    return best


def filter_center(taps: int, causal: bool) -> int:
    """The tap that weighs a token's own value."""
    return 0 if causal else taps // 2


def reached_taps(
    extents: Sequence[int], taps: Sequence[int], causal: bool
) -> tuple[slice, ...] | None:
    """The taps that reach a kept value, about the same centre. None if all of them do."""
    axes = list(zip(extents, taps, strict=True))
    if all(count <= (extent if causal else 2 * extent - 1) for extent, count in axes):
        return None
    around = [(filter_center(count, causal), extent, count) for extent, count in axes]
    return tuple(slice(max(c - r + 1, 0), min(c + r, k)) for c, r, k in around)


def transform_shape(extents: Sequence[int], taps: Sequence[int], causal: bool) -> tuple[int, ...]:
    """Sizes at which a circular convolution wraps round only onto values that are cropped away."""
    reaches = [count - 1 if causal else count // 2 for count in taps]
    return tuple(
        smooth_size(extent + reach) for extent, reach in zip(extents, reaches, strict=True)
    )
