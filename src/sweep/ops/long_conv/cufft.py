"""fftconv's backend `native_cufft`: cuFFT's transforms, and the product of csrc/long_conv/cufft.

It works in place on planes, which are fp32 of `[pairs, batch, *size, 2]`: two real channels as the
real and imaginary part of one complex signal, padded to the size of the transform. So a channel's
rounding error is relative to the larger of the pair, and a NaN in one reaches the other.
"""

import functools
import math

import torch
from torch import Tensor

from sweep.ops.loading import loader
from sweep.ops.long_conv.geometry import Window
from sweep.ops.long_conv.kernels import LongConv, smooth_sizes

# cuFFT's workspace grows with what one call transforms. This much still fills a GPU.
GROUP_BYTES = 1 << 28

_LIBRARY = "long_conv/cufft"
_COMPLEX_BYTES = 8
_PLANNING_BYTES = 1 << 28


def convolve_cufft(
    u: Tensor, h: Tensor, shortcut: Tensor | None, window: Window, dtype: torch.dtype
) -> Tensor:
    """`LongConv.convolve`, with two channels in each transform."""
    size = window.transform_shape(u.shape[2:], h.shape[2:])
    spectrum = _pack(h, size)
    if shortcut is not None:
        center = window.center_of(spectrum)
        center[..., 0] += shortcut[0::2, None]
        center[: len(shortcut) // 2, :, 1] += shortcut[1::2, None]
    transform_(spectrum)
    signal = _pack(u, size)
    convolve_(signal, spectrum)
    del spectrum

    y = u.new_empty((*u.shape[:2], *window.extents), dtype=dtype)
    kept = [slice(start, start + extent) for start, extent in zip(*window, strict=True)]
    for channels, part in _matching_views(y, signal, kept):
        channels.copy_(part)
    return y


def _pack(values: Tensor, size: tuple[int, ...]) -> Tensor:
    """`[B, C, *R]` in the low corner of planes of zeros."""
    batch, channels = values.shape[:2]
    planes = values.new_zeros(((channels + 1) // 2, batch, *size, 2), dtype=torch.float32)
    corner = [slice(extent) for extent in values.shape[2:]]
    for given, part in _matching_views(values, planes, corner):
        part.copy_(given)
    return planes


def _matching_views(
    values: Tensor, planes: Tensor, window: list[slice]
) -> list[tuple[Tensor, Tensor]]:
    """Views of the channels of `[B, C, *R]`, each with its place in a window of the planes."""
    places = planes[:, :, *window].transpose(0, 1).movedim(-1, 2)
    pairs = values.shape[1] // 2
    views = [(values[:, : 2 * pairs].unflatten(1, (pairs, 2)), places[:, :pairs])]
    if values.shape[1] % 2:
        views.append((values[:, -1], places[:, -1, 0]))
    return views


def transform_(planes: Tensor, *, inverse: bool = False) -> None:
    """The unnormalised discrete Fourier transform of each plane."""
    signals = planes.flatten(0, 1)
    count = max(1, GROUP_BYTES // (_COMPLEX_BYTES * math.prod(signals.shape[1:-1])))
    for group in signals.split(count) if count < signals.shape[0] else (signals,):
        size = _workspace_bytes(group.shape, group.device.index)
        workspace = torch.empty(size, dtype=torch.uint8, device=group.device)
        loader.op(_LIBRARY, "cufft")(group, workspace, inverse)


def convolve_(signal: Tensor, spectrum: Tensor) -> None:
    """Convolve each channel circularly with the filter whose transformed planes are `spectrum`."""
    transform_(signal)
    loader.op(_LIBRARY, "spectral_product")(signal, spectrum)
    transform_(signal, inverse=True)


@functools.cache
def _workspace_bytes(shape: torch.Size, device: int) -> int:
    """Plan the transform. Its kernels and tables take memory that torch may be holding unused."""
    plan = loader.op(_LIBRARY, "cufft_workspace_bytes")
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


CUFFT = LongConv(convolve=convolve_cufft, sizes=smooth_sizes)
