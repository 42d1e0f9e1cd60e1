"""fftconv's backend `native_cufft`: the transforms and the product that Hyena's uses."""

import torch
from torch import Tensor

from sweep.ops.geometry import filter_center, transform_shape
from sweep.ops.planes import convolve_, empty_planes, transform_


@torch.library.custom_op("seqsweep::fftconv_cufft", mutates_args=(), device_types="cuda")
def fftconv_cufft(u: Tensor, h: Tensor, shortcut: Tensor | None, causal: bool) -> Tensor:
    """The forward pass of `fftconv_torch`, with two channels in each transform."""
    extents, taps = u.shape[2:], h.shape[2:]
    size = transform_shape(extents, taps, causal)
    centers = [filter_center(count, causal) for count in taps]

    # Where the filter is longer than the transform, the taps cut off reach no kept value.
    spectrum = _pack(h[:, :, *map(slice, size)], size)
    if shortcut is not None:
        center = spectrum
        for index in centers:
            center = center.select(2, index)
        center[..., 0] += shortcut[0::2, None]
        center[: len(shortcut) // 2, :, 1] += shortcut[1::2, None]
    transform_(spectrum)
    signal = _pack(u, size)
    convolve_(signal, spectrum)
    del spectrum

    y = u.new_empty(u.shape)
    kept = [slice(start, start + extent) for start, extent in zip(centers, extents, strict=True)]
    for channels, part in _matching_views(y, signal, kept):
        channels.copy_(part)
    return y


@fftconv_cufft.register_fake
def _result_of_fftconv(u: Tensor, h: Tensor, shortcut: Tensor | None, causal: bool) -> Tensor:
    return u.new_empty(u.shape)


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
