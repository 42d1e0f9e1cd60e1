"""The long convolution, by transforms."""

from torch import Tensor

from sweep.backends.fftconv import ZERO
from sweep.ops.dispatch.selection import implementation, needs_gradients, needs_plain_pytorch
from sweep.ops.long_conv.boundary import Boundary, circular_axes, periodic
from sweep.ops.long_conv.op import choose_for, fftconv_kernels
from sweep.ops.long_conv.pytorch import fftconv_torch


def fftconv(
    u: Tensor,
    h: Tensor,
    shortcut: Tensor | None = None,
    *,
    causal: bool = False,
    boundary: Boundary = "zero",
    backend: str = "auto",
) -> Tensor:
    """Convolve each channel of `u` with its filter, and add `shortcut[c] * u`.

    `u` is `[B, C, *R]` with one to three axes R, and `h` is `[1 or B, C, *K]`. Along each axis R
    values are kept: from `K // 2`, or from 0 when causal (1D only). `u` is padded with zeros, or
    wraps round where `boundary` is `circular`: one value, or one for each axis. The result has the
    shape and dtype of `u`.
    """
    _check_operands(u, h, shortcut, causal)
    if boundary != ZERO:
        h = periodic(h, u.shape[2:], circular_axes("fftconv", boundary, u.ndim - 2, causal))
    operands = (u, h) if shortcut is None else (u, h, shortcut)
    chosen = choose_for(u, h, causal, backend, needs_gradients(operands))
    return fftconv_on(chosen, u, h, shortcut, causal)


def fftconv_on(backend: str, u: Tensor, h: Tensor, shortcut: Tensor | None, causal: bool) -> Tensor:
    """`fftconv` on a backend that has been chosen for these operands."""
    if needs_plain_pytorch():
        return fftconv_torch(u, h, shortcut, causal=causal)
    traced = implementation("fftconv", backend).traced
    if traced is not None:
        y: Tensor = traced(u, h, shortcut, causal=causal)
        return y
    return fftconv_kernels(u, h, shortcut, causal, backend)


def _check_operands(u: Tensor, h: Tensor, shortcut: Tensor | None, causal: bool) -> None:
    for name, operand in (("u", u), ("h", h), ("shortcut", shortcut)):
        if name == "shortcut" and operand is None:
            continue
        if not isinstance(operand, Tensor):
            raise ValueError(f"fftconv: {name} must be a tensor, not {type(operand).__name__}")
        if not operand.is_floating_point():
            raise ValueError(f"fftconv: {name} must be floating point, not {operand.dtype}")
        if operand.device != u.device:
            raise ValueError(f"fftconv: {name} is on {operand.device}, but u is on {u.device}")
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
