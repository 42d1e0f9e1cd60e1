import pytest
import torch

from sweep.workloads.attention.sampling import sampled_positions
from sweep.workloads.bench import WINDOW


def test_a_short_output_is_not_sampled():
    assert sampled_positions(torch.randn(1, 1000, 4)) is None


@pytest.mark.parametrize("length", [5000, 2**20])
def test_the_ends_and_both_sides_of_tile_edges_are_sampled(length):
    positions = sampled_positions(torch.randn(1, length, 4)).tolist()
    largest_tile = 2 ** ((length - 1).bit_length() - 1)
    assert {0, 127, 128, largest_tile - 1, largest_tile, length - 1} <= set(positions)
    assert positions == sorted(set(positions))
    assert len(positions) <= 20 * WINDOW


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 0.0, 100.0])
def test_a_stray_token_is_sampled_wherever_it_lies(value):
    y = torch.randn(2, 2**16, 4)
    y[1, 12345] = value
    assert 12345 in sampled_positions(y)
