import math

import pytest

from sweep.ops.long_conv.geometry import Window
from sweep.ops.long_conv.tiled.schedule import (
    Longest,
    factors,
    lengths_up_to,
    longest_transforms,
    schedule,
)

HOPPER = longest_transforms(227 * 1024)


def lengths_for(extents, longest=HOPPER):
    """Of Hyena's convolution on the grid `single`."""
    causal = len(extents) == 1
    taps = [extent // 2 if causal else (extent - 1) | 1 for extent in extents]
    window = Window(tuple(0 if causal else count // 2 for count in taps), extents)
    passes = schedule(extents, taps, window, longest)
    return [*(column.length for column in passes.columns), passes.length]


@pytest.mark.parametrize(
    ("extents", "lengths"),
    [
        ((4096,), [3072]),
        ((2**20,), [192, 4096]),
        ((2**24,), [64, 96, 2048]),
        ((1024, 1024), [768, 1536]),
        ((4096, 4096), [48, 64, 6144]),
        ((64, 64, 64), [48, 96, 96]),
        ((256, 256, 256), [192, 384, 384]),
    ],
)
def test_the_headline_points_are_padded_by_half_and_no_more(extents, lengths):
    assert lengths_for(extents) == lengths
    assert 2 * math.prod(lengths) == math.prod(extents) * 1.5 ** len(extents)


def test_an_axis_of_one_token_takes_no_pass():
    assert lengths_for((1, 64, 1)) == [48]
    assert lengths_for((1, 1)) == [1]


@pytest.mark.parametrize("row", [None, 24])
def test_factors_are_compiled_lengths_that_add_at_most_a_third(row):
    for least in [*range(1, 300), *range(300, 20_000, 397)]:
        *leading, last = lengths = factors(least, 12, row)
        assert set(leading) <= set(lengths_up_to(12)) and last in lengths_up_to(row or 12)
        assert least <= math.prod(lengths) <= least * 4 / 3
        assert not leading or 12 ** (len(leading) - 1) * (row or 12) < least


def test_a_card_with_less_shared_memory_gets_shorter_rows():
    small = longest_transforms(99 * 1024)
    assert (HOPPER, small) == (Longest(768, 6144), Longest(768, 5120))
    assert max(lengths_for((4096, 4096), small)) < 6144
