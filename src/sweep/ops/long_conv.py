"""The long convolution, by transforms."""

import torch
from torch import Tensor

from sweep.backends.fftconv import NATIVE_CUFFT
from sweep.ops.geometry import filter_center, transform_shape
from sweep.ops.long_conv_cufft import fftconv_cufft
from sweep.ops.selection import choose, needs_gradients


def fftconv(
    u: Tensor,
    h: Tensor,
    shortcut: Tensor | None = None,
    *,
    causal: bool = False,
    backend: str = "auto",
) -> Tensor:
    """Convolve each channel of `u` with its filter, and add `shortcut[c] * u`.

    `u` is `[B, C, *R]` with one to three axes R, and `h` is `[1 or B, C, *K]`. The convolution is
    linear, with zero padding. Along each axis R values are kept: from `K // 2`, or from 0 when
    causal (1D only). The result has the shape and dtype of `u`.
    """
    _check_operands(u, h, shortcut, causal)
    operands = (u, h) if shortcut is None else (u, h, shortcut)
    chosen = choose(
        "fftconv",
        backend,
        u.device,
        u.dtype,
        u.shape[2:],
        hidden_dim=u.shape[1],
        causal=causal,
        backward=needs_gradients(operands),
    )
    if chosen == NATIVE_CUFFT.name:
        y: Tensor = fftconv_cufft(u, h, shortcut, causal)
        return y
    return fftconv_torch(u, h, shortcut, causal=causal)


def fftconv_torch(u: Tensor, h: Tensor, shortcut: Tensor | None, *, causal: bool) -> Tensor:
    """The backend `torch_fft`: real transforms in at least fp32."""
    extents, taps = u.shape[2:], h.shape[2:]
    axes = tuple(range(2, u.ndim))
    shape = transform_shape(extents, taps, causal)
    signal = u.to(torch.promote_types(u.dtype, torch.float32))
    # Where the filter is longer than the transform, the taps cut off reach no kept value.
    spectrum = torch.fft.rfftn(h.to(signal.dtype), shape, axes)
    y: Tensor = torch.fft.irfftn(torch.fft.rfftn(signal, shape, axes) * spectrum, shape, axes)
    for axis, extent, count in zip(axes, extents, taps, strict=True):
        y = y.narrow(axis, filter_center(count, causal), extent)
    if shortcut is not None:
        y = torch.addcmul(y, signal, shortcut.to(signal.dtype).view(-1, *[1] * len(axes)))
    return y.to(u.dtype)


def _check_operands(u: Tensor, h: Tensor, shortcut: Tensor | None, causal: bool) -> None:
    if not 3 <= u.ndim <= 5 or u.numel() == 0:
        raise ValueError(
            f"fftconv: u must be [B, C, *R] with 1 to 3 axes R and no size 0, not {list(u.shape)}"
        )
    batch, channels = u.shape[:2]
    if h.ndim != u.ndim or h.shape[0] not in (1, batch) or h.shape[1] != channels or not h.numel():
        raise ValueError(
            f"fftconv: for u of shape {list(u.shape)}, h must be [1 or {batch}, {channels}, *K] "
            f"with {u.ndim - 2} axes K and no size 0, not {list(h.shape)}"
        )
    if shortcut is not None and shortcut.shape != (channels,):
        raise ValueError(f"fftconv: shortcut must be [{channels}], not {list(shortcut.shape)}")
    if causal and u.ndim != 3:
        raise ValueError(f"fftconv: causal=True is for 1D, but u has {u.ndim - 2} axes")
    for name, operand in (("u", u), ("h", h), ("shortcut", shortcut)):
        if operand is None:
            continue
        if not operand.is_floating_point():
            raise ValueError(f"fftconv: {name} must be floating point, not {operand.dtype}")
        if operand.device != u.device:
            raise ValueError(f"fftconv: {name} is on {operand.device}, but u is on {u.device}")
