import pytest
import torch

from sweep.workloads.shared.pieces import beside

RESULT = torch.arange(14).reshape(2, 7)


def test_each_piece_meets_its_own_part_of_the_result():
    pairs = list(beside(RESULT, (-RESULT).split([3, 1, 3], dim=1), dim=1))
    assert [found.tolist() for found, _ in pairs] == [(-piece).tolist() for _, piece in pairs]
    assert torch.equal(torch.cat([found for found, _ in pairs], dim=1), RESULT)


def test_a_reference_that_stops_short_is_an_error():
    with pytest.raises(RuntimeError, match="covers 6 of the result's 7"):
        list(beside(RESULT, [RESULT[:, :6]], dim=1))
