"""The tiles of `native_fused`: which one holds a convolution, and what it takes of a card.

A card's shared memory leaves it these tiles:

    compute capability   forwards                    with gradients
    9.0 to 11.0          all                         all
    8.0                  all                         all but 128 x 128, and 16K in 1D
    8.6, 8.9, 12.0       all in 2D, to 16K in 1D     to 8192 points in 2D, and 6144 in 1D
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sweep.core.units import rounded_up

MOST_EXTENT_2D = 64
SIZES_2D = (16, 24, 32, 40, 48, 64, 80, 96, 128)
SIZES_1D = (64, *(odd << power for power in range(5, 14) for odd in (3, 4)))

_COMPLEX_BYTES = 8
LAST_RADIX = {1: 16, 2: 8}
_LEAST_POINTS_1D = 1024  # a butterfly of the last stage for each thread of two warps
_MOST_POINTS_IN_THREE = 8192


@dataclass(frozen=True)
class Tile:
    padded: tuple[int, ...]  # the transform's size
    live: tuple[int, ...]  # the largest input that its kernels take

    @classmethod
    def holding(cls, extents: Sequence[int], least: Sequence[int]) -> "Tile":
        """The smallest for an input of `extents`, whose transform must have the size `least`."""
        sizes = SIZES_1D if len(extents) == 1 else SIZES_2D
        padded = tuple(next(size for size in sizes if size >= needed) for needed in least)
        # Inputs of similar extents share one binary.
        steps = [8, 8] if len(extents) == 2 else [padded[0] // (8 if padded[0] % 3 else 6)]
        return cls(padded, tuple(rounded_up(*pair) for pair in zip(extents, steps, strict=True)))

    @property
    def channels(self) -> int:
        """How many a block takes at once."""
        return max(1, 2 * _LEAST_POINTS_1D // self.padded[0]) if len(self.padded) == 1 else 1

    @property
    def points(self) -> int:
        """Complex values in a block's transform."""
        return self.channels * math.prod(self.padded) // 2

    @property
    def backward_tiles(self) -> int:
        """Past this size no card holds three, and two of the spectra wait in local memory."""
        return 3 if self.points <= _MOST_POINTS_IN_THREE else 1

    def shared_bytes(self, backward: bool) -> int:
        """A tile has unused points, against bank conflicts."""
        unused = self.points // LAST_RADIX[1] if len(self.padded) == 1 else self.padded[0] // 2
        return (self.backward_tiles if backward else 1) * (self.points + unused) * _COMPLEX_BYTES


def has_tile(extents: Sequence[int], least: Sequence[int]) -> bool:
    """Whether `Tile.holding` finds one."""
    if len(extents) == 1:
        return least[0] <= SIZES_1D[-1]
    return len(extents) == 2 and max(extents) <= MOST_EXTENT_2D and max(least) <= SIZES_2D[-1]
