"""Tensors in the forms that kernels read."""

import torch
from torch import Tensor

_ALIGNMENT = 16


def in_fp32(tensor: Tensor) -> Tensor:
    """The tensor as kernels take a weight."""
    return (tensor if tensor.dtype is torch.float32 else tensor.float()).contiguous()


def in_dtype(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`tensor.to(dtype)`, without the microsecond that this takes to do nothing."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def aligned(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if it does not start where a kernel's wide loads can."""
    return tensor.clone() if tensor.data_ptr() % _ALIGNMENT else tensor


def delivered(result: Tensor, out: Tensor | None) -> Tensor:
    """The result, in `out` if the caller gave one."""
    return result if out is None or out is result else out.copy_(result)
