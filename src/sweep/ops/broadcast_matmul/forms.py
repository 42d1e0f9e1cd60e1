"""A matrix product in the form in which a fusion compiler sees it, and our kernel for it."""

import torch
from torch import Tensor

from sweep.backends.broadcast_matmul import NATIVE
from sweep.ops.dispatch.availability import multiprocessors
from sweep.ops.dispatch.operands import aligned
from sweep.ops.dispatch.selection import choose


def broadcast_matmul_torch(a: Tensor, b: Tensor) -> Tensor:
    """The backend `torch`, for `a` of `[M, K]` and `b` of `[K, N]`."""
    return (a[:, :, None] * b[None, :, :]).sum(1)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The backend `matmul`."""
    return a @ b


@torch.library.custom_op("seqsweep::broadcast_matmul", mutates_args=())
def broadcast_matmul_native(a: Tensor, b: Tensor) -> Tensor:
    """The backend `native`. It has no backward pass."""
    out = _result(a, b)
    (m, k), n = a.shape, b.shape[1]
    choose("broadcast_matmul", NATIVE.name, a.device, a.dtype, (m, n), m=m, k=k, n=n)
    if 0 in (m, k, n):
        return out.zero_()
    from sweep.ops.broadcast_matmul.kernel import launch, tile_for

    count = multiprocessors(a.device)
    with torch.cuda.device_of(a):
        launch(aligned(a.contiguous()), aligned(b.contiguous()), out, tile_for(m, n, count), count)
    return out


def native_tile(a: Tensor, b: Tensor) -> str:
    """The name of the tile that `native` takes for these operands."""
    from sweep.ops.broadcast_matmul.kernel import tile_for

    return tile_for(a.shape[0], b.shape[1], multiprocessors(a.device)).name


def _result(a: Tensor, b: Tensor) -> Tensor:
    """Not yet written. It checks the operands."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(
            f"broadcast_matmul: a and b must be [M, K] and [K, N], "
            f"not {list(a.shape)} and {list(b.shape)}"
        )
    if not a.dtype == b.dtype == torch.bfloat16:
        raise ValueError(f"broadcast_matmul: a and b must be bf16, not {a.dtype} and {b.dtype}")
    if a.device != b.device:
        raise ValueError(f"broadcast_matmul: b is on {b.device}, but a is on {a.device}")
    return a.new_empty((a.shape[0], b.shape[1]))


broadcast_matmul_native.register_fake(_result)
