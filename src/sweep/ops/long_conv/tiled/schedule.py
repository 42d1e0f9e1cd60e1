"""Divides a long convolution into the passes of `native_tiled`.

Each axis is padded to a product of lengths that one block can transform. Every factor is a pass
over columns, but for the last factor of the last axis: that is the middle pass, over rows. The
first axis is folded, so it needs only half as many complex points as it has real values.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sweep.ops.long_conv.geometry import Window

# The most that the kernels' stages reach.
LONGEST_COLUMN = 768
LONGEST_ROW = 6144

# Up to these, a column's tile is wide and several blocks share a multiprocessor.
_EASY_COLUMN = 192
_EASY_ROW = 4096
_POINT_BYTES = 8


class Longest(NamedTuple):
    """The longest transforms that a card's shared memory holds."""

    column: int
    row: int


@dataclass(frozen=True)
class ColumnPass:
    """Transforms slabs of `[length, parts, run]` along their first axis.

    `run` is the number of values in all later axes, so it differs between the operands.
    """

    length: int
    parts: int  # the product of the axis's later factors
    slabs: int  # in a plane: the product of all earlier passes' lengths
    signal_run: int
    filter_run: int
    result_run: int
    start: int  # of the values that the inverse keeps in a slab


@dataclass(frozen=True)
class Schedule:
    """The passes over one plane, which is one channel of one sample."""

    columns: tuple[ColumnPass, ...]
    length: int  # of the middle pass
    rows: int
    start: int  # of the values that the middle pass keeps in a row

    @property
    def points(self) -> int:
        """Of the whole transform."""
        return self.rows * self.length


def longest_transforms(shared_bytes: int, rows: int = 2) -> Longest:
    """For a card on which a block may have this much shared memory, for so many rows."""
    points = shared_bytes // _POINT_BYTES
    # 16 columns with up to 24 roots each; rows with a gap after each 16 points.
    column, row = (
        min(LONGEST_COLUMN, points // 16 - 24),
        min(LONGEST_ROW, points * 16 // (17 * rows)),
    )
    return Longest(lengths_up_to(column)[-1], lengths_up_to(row)[-1])


def lengths_up_to(longest: int) -> list[int]:
    """The lengths that are compiled: 1, 3 or 5 times a power of two."""
    every = (odd << power for odd in (1, 3, 5) for power in range(longest.bit_length()))
    return sorted(length for length in every if length <= longest)


def factors(least: int, column: int, row: int | None) -> tuple[int, ...]:
    """Lengths whose product is `least` or more: the fewest, the smallest, then the most even.

    None is above `column`, but for the last if `row` gives it a limit of its own.
    """
    last, easy = (column, _EASY_COLUMN) if row is None else (row, _EASY_ROW)
    count = next(count for count in itertools.count() if column**count * last >= least)
    endings = lengths_up_to(last)
    choices = [
        (*leading, next(length for length in endings if length * math.prod(leading) >= least))
        for leading in itertools.combinations_with_replacement(lengths_up_to(column), count)
        if math.prod(leading) * endings[-1] >= least
    ]

    def cost(lengths: tuple[int, ...]) -> tuple[int, list[float]]:
        strains = [length / _EASY_COLUMN for length in lengths[:-1]] + [lengths[-1] / easy]
        return math.prod(lengths), sorted(strains, reverse=True)

    return min(choices, key=cost)


def schedule(
    extents: Sequence[int],
    taps: Sequence[int],
    window: Window,
    longest: Longest,
    filter_shape: Sequence[int] | None = None,
) -> Schedule:
    """The passes for a signal of `extents`. A filter may have zeros after its taps."""
    stored = filter_shape or taps
    least = window.least_shape(extents, taps)
    axes = [axis for axis in range(len(extents)) if max(least[axis], stored[axis]) > 1] or [0]
    passes: list[ColumnPass] = []
    slabs = 1
    for axis in axes:
        points = (least[axis] + 1) // 2 if axis == axes[0] else least[axis]
        is_last = axis == axes[-1]
        lengths = factors(points, longest.column, longest.row if is_last else None)
        signal_run, filter_run, result_run = (
            math.prod(shape[axis + 1 :]) for shape in (extents, stored, window.extents)
        )
        start = window.starts[axis] * result_run
        for index, length in enumerate(lengths[:-1] if is_last else lengths):
            parts = math.prod(lengths[index + 1 :])
            passes.append(
                ColumnPass(length, parts, slabs, signal_run, filter_run, result_run, start)
            )
            slabs *= length
            start = 0
    return Schedule(tuple(passes), lengths[-1], slabs, start)
