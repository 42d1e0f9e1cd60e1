"""fftconv's backend `native_cufft`: the transforms and the product that Hyena's uses."""

import torch
from torch import Tensor

from sweep.ops.long_conv_kernels import Window
from sweep.ops.planes import convolve_, empty_planes, transform_


def convolve_cufft(
    u: Tensor, h: Tensor, shortcut: Tensor | None, window: Window, dtype: torch.dtype
) -> Tensor:
    """`Kernels.convolve`, with two channels in each transform."""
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
    planes = empty_planes(values.shape[1], values.shape[0], size, values.device).zero_()
    corner = [slice(extent) for extent in values.shape[2:]]
    for channels, part in _matching_views(values, planes, corner):
        part.copy_(channels)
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
