"""The short causal convolution."""

from torch import Tensor

from sweep.backends.causal_conv1d import LARGE_ELEMENTS, WIDTHS
from sweep.ops.dispatch.operands import in_dtype
from sweep.ops.dispatch.selection import choose, compute_dtype, implementation, needs_plain_pytorch
from sweep.ops.short_conv import native  # noqa: F401 (an exported graph needs its op registered)
from sweep.ops.short_conv.pytorch import causal_conv1d_torch


def causal_conv1d(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, backend: str = "auto"
) -> Tensor:
    """`y[b, c, t] = bias[c] + sum over k of weight[c, k] * x[b, c, t + k - (W - 1)]`.

    `x` is `[B, C, L]`, with zeros before its start, and `weight` is `[C, W]` for W from 2 to 4. The
    operands are rounded to the dtype of the result, which is autocast's or else that of `x`.
    """
    _check_operands(x, weight, bias)
    dtype = compute_dtype(x)
    batch, channels, length = x.shape
    if x.numel() < LARGE_ELEMENTS:
        batch = length = 1  # torch.compile would fix them, and compile anew for each length.
    chosen = choose(
        "causal_conv1d", backend, x.device, dtype, (length,), batch_size=batch, hidden_dim=channels
    )
    return causal_conv1d_on(chosen, x, weight, bias)


def causal_conv1d_on(backend: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`causal_conv1d` on a backend that has been chosen for these operands."""
    form = (
        causal_conv1d_torch if needs_plain_pytorch() else implementation("causal_conv1d", backend)
    )
    dtype = compute_dtype(x)
    bias = None if bias is None else in_dtype(bias, dtype)
    y: Tensor = form(in_dtype(x, dtype), in_dtype(weight, dtype), bias)
    return y


def _check_operands(x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    for name, operand in (("x", x), ("weight", weight), ("bias", bias)):
        if name == "bias" and operand is None:
            continue
        if not isinstance(operand, Tensor) or not operand.is_floating_point():
            kind = operand.dtype if isinstance(operand, Tensor) else type(operand).__name__
            raise ValueError(f"causal_conv1d: {name} must be a floating-point tensor, not {kind}")
        if operand.device != x.device:
            raise ValueError(
                f"causal_conv1d: {name} is on {operand.device}, but x is on {x.device}"
            )
    if x.ndim != 3 or x.numel() == 0:
        raise ValueError(f"causal_conv1d: x must be [B, C, L] with no size 0, not {list(x.shape)}")
    channels = x.shape[1]
    if weight.ndim != 2 or weight.shape[0] != channels or weight.shape[1] not in WIDTHS:
        raise ValueError(
            f"causal_conv1d: weight must be [{channels}, W] with W from {WIDTHS[0]} to "
            f"{WIDTHS[-1]}, not {list(weight.shape)}"
        )
    if bias is not None and bias.shape != (channels,):
        raise ValueError(f"causal_conv1d: bias must be [{channels}], not {list(bias.shape)}")
