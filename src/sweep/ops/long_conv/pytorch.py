"""The long convolution in plain PyTorch: the backend `torch_fft`."""

import torch
from torch import Tensor

from sweep.ops.long_conv.geometry import Window, transform_shape
from sweep.ops.long_conv.kernels import LongConv, smooth_sizes


def fftconv_torch(u: Tensor, h: Tensor, shortcut: Tensor | None, *, causal: bool) -> Tensor:
    """`sweep.ops.fftconv` by real transforms in at least fp32."""
    extents, taps = u.shape[2:], h.shape[2:]
    window = Window.of(extents, taps, causal)
    return _convolve(u, h, shortcut, window, transform_shape(extents, taps, causal)).to(u.dtype)


def convolve_torch(
    u: Tensor, h: Tensor, shortcut: Tensor | None, window: Window, dtype: torch.dtype
) -> Tensor:
    """`LongConv.convolve` in PyTorch."""
    y = _convolve(u, h, shortcut, window, window.transform_shape(u.shape[2:], h.shape[2:]))
    return y.to(dtype, memory_format=torch.contiguous_format, copy=True)


def _convolve(
    u: Tensor, h: Tensor, shortcut: Tensor | None, window: Window, shape: tuple[int, ...]
) -> Tensor:
    axes = tuple(range(2, u.ndim))
    signal = u.to(torch.promote_types(u.dtype, torch.float32))
    # Where the filter is longer than the transform, the taps cut off reach no kept value.
    spectrum = torch.fft.rfftn(h.to(signal.dtype), shape, axes)
    y: Tensor = torch.fft.irfftn(torch.fft.rfftn(signal, shape, axes) * spectrum, shape, axes)
    for axis, start, extent in zip(axes, window.starts, window.extents, strict=True):
        y = y.narrow(axis, start, extent)
    if shortcut is not None:
        y = torch.addcmul(y, signal, shortcut.to(signal.dtype).view(-1, *[1] * len(axes)))
    return y


TORCH_FFT = LongConv(fftconv_torch, convolve_torch, sizes=smooth_sizes)
