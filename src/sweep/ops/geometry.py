"""The sizes of a long convolution: how far its filter reaches, and the transform that holds it."""

from collections.abc import Sequence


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
