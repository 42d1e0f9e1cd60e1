"""The order of the axes of `x`, the input of a user's layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sweep.core.point import Params, extents


@dataclass(frozen=True)
class Layout:
    axes: str  # as messages spell them
    batch: int = 0
    channels: int = -1
    flat: bool = False  # all tokens lie along one axis

    def shape(self, p: Params) -> list[int]:
        shape = [math.prod(extents(p))] if self.flat else list(extents(p))
        shape.insert(self.batch, p["batch_size"])
        shape.insert(self.channels % (len(shape) + 1), p["hidden_dim"])
        return shape

    def same_tokens(self, first: Sequence[int], second: Sequence[int]) -> bool:
        """Whether two shapes differ at most in their channels."""
        kept = (axis for axis in range(len(first)) if axis != self.channels % len(first))
        return len(first) == len(second) and all(first[axis] == second[axis] for axis in kept)


LAYOUTS = {
    "grid": Layout("[B, *R, C]"),
    "tokens": Layout("[B, L, C]", flat=True),
    "channels_first": Layout("[B, C, *R]", channels=1),
    "sequence_first": Layout("[L, B, C]", batch=1, flat=True),
}
