import pickle

import numpy as np
import pytest
import torch

from sweep.ops.dispatch.shapes_only import TooManyOperations, shapes_only


def test_a_training_step_of_terabytes_has_the_shapes_and_dtypes_of_autocast():
    with shapes_only(100):
        layer = torch.nn.Linear(2**20, 2**19)
        with torch.autocast("cpu", torch.bfloat16):
            y = layer(torch.randn(2**20, 2**20)).t()
        (gradient,) = torch.autograd.grad(y.sum(), layer.weight)
    found = (y.shape, y.stride(), y.dtype, gradient.shape, gradient.dtype, type(layer.weight))
    assert found == (
        *((2**19, 2**20), (1, 2**19), torch.bfloat16),
        *((2**19, 2**20), torch.float32, torch.nn.Parameter),
    )


def test_equal_numbers_of_different_types_give_their_own_dtypes():
    with shapes_only(100):
        dtypes = [torch.full((2,), value).dtype for value in (1, 1.0, True)]
    assert dtypes == [torch.int64, torch.float32, torch.bool]


@pytest.mark.parametrize(
    "read", [float, bool, torch.nonzero, np.asarray, pickle.dumps, lambda x: x.tolist()]
)
def test_reading_a_value_raises(read):
    with shapes_only(100), pytest.raises((RuntimeError, NotImplementedError)):
        read(torch.ones(1))


def test_a_single_value_is_zero_on_request():
    with shapes_only(100, zero_scalars=True):
        assert (float(torch.ones(4).norm()), bool(torch.ones(1) > 0)) == (0.0, False)


def test_no_file_is_saved_until_tensors_have_values_again(tmp_path):
    with shapes_only(100), pytest.raises(RuntimeError, match="no values"):
        torch.save(torch.ones(1), tmp_path / "weights")
    assert list(tmp_path.iterdir()) == []
    torch.save(torch.ones(1), tmp_path / "weights")
    assert torch.load(tmp_path / "weights").tolist() == [1]


def test_an_endless_loop_is_ended():
    with shapes_only(100), pytest.raises(TooManyOperations):
        while True:
            torch.ones(1)
