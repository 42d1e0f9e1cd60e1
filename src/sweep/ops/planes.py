"""Transforms and products on planes, the layout in which `native_cufft` convolves.

Planes are fp32 of `[pairs, batch, *size, 2]`: two real channels as the real and imaginary part of
one complex signal, padded to the size of the transform. All work on them is in place.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

# cuFFT's workspace grows with what one call transforms. This much still fills a GPU.
GROUP_BYTES = 1 << 28

_COMPLEX_BYTES = 8
_PLANNING_BYTES = 1 << 28


def empty_planes(channels: int, batch: int, size: Sequence[int], device: torch.device) -> Tensor:
    """Planes with room for `channels` channels."""
    return torch.empty(((channels + 1) // 2, batch, *size, 2), dtype=torch.float32, device=device)


def planes_in_group(size: Sequence[int]) -> int:
    """How many planes of this size to work on at once."""
    return max(1, GROUP_BYTES // (_COMPLEX_BYTES * math.prod(size)))


def transform_(planes: Tensor, *, inverse: bool = False) -> None:
    """The unnormalised discrete Fourier transform of each plane."""
    signals = planes.flatten(0, 1)
    count = planes_in_group(signals.shape[1:-1])
    for group in signals.split(count) if count < signals.shape[0] else (signals,):
        size = _workspace_bytes(group.shape, group.device.index)
        workspace = torch.empty(size, dtype=torch.uint8, device=group.device)
        torch.ops.seqsweep.cufft.default(group, workspace, inverse)


def convolve_(signal: Tensor, spectrum: Tensor) -> None:
    """Convolve each channel circularly with the filter whose transformed planes are `spectrum`."""
    transform_(signal)
    torch.ops.seqsweep.spectral_product.default(signal, spectrum)
    transform_(signal, inverse=True)


@functools.cache
def _workspace_bytes(shape: torch.Size, device: int) -> int:
    """Plan the transform. Its kernels and tables take memory that torch may be holding unused."""
    plan = torch.ops.seqsweep.cufft_workspace_bytes.default
    try:
        return int(plan(shape, device))
    except RuntimeError:
        torch.cuda.empty_cache()
    try:
        return int(plan(shape, device))
    except RuntimeError as error:
        # On a full card, cuFFT may also report an internal error.
        free, _ = torch.cuda.mem_get_info(device)
        if "out of memory" in str(error) or free < _PLANNING_BYTES:
            raise torch.OutOfMemoryError(f"CUDA out of memory in cuFFT: {error}") from error
        raise
