"""Tensors in the forms that kernels read."""

from torch import Tensor

_ALIGNMENT = 16


def in_fp32(tensor: Tensor) -> Tensor:
    """The tensor as kernels take a weight."""
    return tensor.float().contiguous()


def aligned(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if it does not start where a kernel's wide loads can."""
    return tensor.clone() if tensor.data_ptr() % _ALIGNMENT else tensor
