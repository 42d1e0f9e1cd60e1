"""The arguments of a low-precision convolution, and what is wrong with them, if anything."""

import operator
from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sweep.ops.dispatch.selection import in_forward_mode
from sweep.ops.low_precision.quantization import E4M3, check_dtype, check_nvfp4

Operand = Sequence[Tensor]  # fp8 values alone, or NVFP4's packed codes and their scales
PerAxis = int | Sequence[int]

_SETTINGS = ("stride", "padding", "dilation")
_unpack_dual: Any = forward_ad.unpack_dual  # untyped in torch


class ConvCall(NamedTuple):
    format: str  # "fp8" or "nvfp4"
    x: Operand
    w: Operand
    bias: Tensor | None
    cached: Operand | None
    residual: Tensor | None
    stride: PerAxis
    padding: PerAxis
    dilation: PerAxis
    alpha: float | Tensor
    out: Tensor | None

    @property
    def op(self) -> str:
        return f"{self.format}_conv"

    @property
    def in_channels(self) -> int:
        return self.x[0].shape[-1] * (2 if self.format == "nvfp4" else 1)

    @property
    def shape(self) -> list[int]:
        """Of the result."""
        cached = None if self.cached is None else self.cached[0].shape
        settings = (self.stride, self.padding, self.dilation, self.residual is None)
        return result_shape(self.op, self.x[0].shape, self.w[0].shape, cached, *settings)


def checked(call: ConvCall) -> ConvCall:
    """The call with a number for each axis. Raises ValueError."""
    _check_formats(call)
    _check_operand_shapes(call)
    stride, padding, dilation = (
        _per_axis(call.op, name, getattr(call, name), call.x[0].ndim - 2) for name in _SETTINGS
    )
    shape, layout = call.shape, "[N, *R, Co]" if call.residual is None else "[N, Co, *R]"
    _check_bf16(call, "bias", call.bias, "[Co]", [call.w[0].shape[0]])
    _check_bf16(call, "residual", call.residual, layout, shape)
    _check_bf16(call, "out", call.out, layout, shape)
    alpha = _alpha(call)
    _check_places(call)
    return call._replace(stride=stride, padding=padding, dilation=dilation, alpha=alpha)


def result_shape(
    op: str,
    x: Sequence[int],
    w: Sequence[int],
    cached: Sequence[int] | None,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    channels_last: bool,
) -> list[int]:
    """From the operands' shapes."""
    inputs = [x[1] + (0 if cached is None else cached[1]), *x[2:-1]]
    strides, zeros, gaps = (
        _per_axis(op, name, given, len(inputs))
        for name, given in zip(_SETTINGS, (stride, padding, dilation), strict=True)
    )
    extents = []
    for axis, taps in enumerate(w[1:-1]):
        padded, reach = inputs[axis] + 2 * zeros[axis], gaps[axis] * (taps - 1) + 1
        if reach > padded:
            raise ValueError(
                f"{op}: along axis {axis + 1} the filter spans {reach} positions, "
                f"but the padded input has only {padded}"
            )
        extents.append((padded - reach) // strides[axis] + 1)
    return [x[0], *extents, w[0]] if channels_last else [x[0], w[0], *extents]


def refuse_gradients(op: str, *arguments: object) -> None:
    """Raise a ValueError if autograd would follow any of them, backwards or forwards."""
    if torch.is_grad_enabled():
        for argument in arguments:
            if argument is not None and getattr(argument, "requires_grad", False):
                raise ValueError(
                    f"{op} has no backward pass, but an argument requires gradients. "
                    "Call it under torch.no_grad(), or detach that argument"
                )
    if in_forward_mode():
        for argument in arguments:
            if isinstance(argument, Tensor) and _unpack_dual(argument).tangent is not None:
                raise ValueError(f"{op} has no derivative, but an argument has a tangent")


def _operands(call: ConvCall) -> list[tuple[str, Operand]]:
    cached = [] if call.cached is None else [("cached_frames", call.cached)]
    return [("x", call.x), ("w", call.w), *cached]


def _check_formats(call: ConvCall) -> None:
    for name, operand in _operands(call):
        if call.format == "fp8":
            check_dtype(f"{call.op}: {name}", operand[0], E4M3)
        elif isinstance(operand, tuple | list) and len(operand) == 2:
            check_nvfp4(f"{call.op}: in {name}, ", *operand)
        else:
            raise ValueError(
                f"{call.op}: {name} must be a pair (packed, scales), as quantize_nvfp4 gives"
            )


def _check_operand_shapes(call: ConvCall) -> None:
    x, w = list(call.x[0].shape), list(call.w[0].shape)
    if len(x) not in (4, 5) or not call.x[0].numel():
        raise ValueError(
            f"{call.op}: x must be [N, H, W, C] or [N, T, H, W, C] with no size 0, not {x}"
        )
    if len(w) != len(x) or w[-1] != x[-1] or not call.w[0].numel():
        raise ValueError(
            f"{call.op}: operands have their channels last, so for x of shape {x}, w must be "
            f"[Co, *taps, {x[-1]}] with {len(x) - 2} axes of taps and no size 0, not {w}"
        )
    if call.cached is None:
        return
    if len(x) != 5:
        raise ValueError(f"{call.op}: cached_frames is for 3D, but x of shape {x} is 2D")
    cached = list(call.cached[0].shape)
    if cached[:1] + cached[2:] != x[:1] + x[2:]:
        raise ValueError(
            f"{call.op}: cached_frames may differ from x of shape {x} only in its frames "
            f"(axis 1), but it is {cached}"
        )


def _per_axis(op: str, name: str, given: PerAxis, rank: int) -> list[int]:
    least = 0 if name == "padding" else 1
    values: list[Any] = list(given) if isinstance(given, tuple | list) else [given]
    if len(values) in (1, rank) and all(isinstance(v, Integral) for v in values):
        numbers = [operator.index(value) for value in values]
        if min(numbers) >= least:
            return numbers * (rank // len(values))
    raise ValueError(
        f"{op}: {name} must be one int or {rank}, each at least {least}, not {given!r}"
    )


def _check_bf16(
    call: ConvCall, name: str, tensor: Tensor | None, layout: str, shape: list[int]
) -> None:
    if tensor is not None:
        check_dtype(f"{call.op}: {name}", tensor, torch.bfloat16)
        if list(tensor.shape) != shape:
            raise ValueError(
                f"{call.op}: {name} must be {layout}, here {shape}, not {list(tensor.shape)}"
            )


def _alpha(call: ConvCall) -> float | Tensor:
    alpha = call.alpha
    if isinstance(alpha, Tensor) and alpha.dtype == torch.float32 and alpha.numel() == 1:
        return alpha
    if isinstance(alpha, Real):
        return float(alpha)
    raise ValueError(f"{call.op}: alpha must be a number, or a tensor of one fp32 value")


def _tensors(call: ConvCall) -> Iterator[tuple[str, Tensor]]:
    for name, operand in _operands(call):
        for part in operand:
            yield name, part
    others = {"bias": call.bias, "residual": call.residual, "alpha": call.alpha, "out": call.out}
    yield from ((name, value) for name, value in others.items() if isinstance(value, Tensor))


def _check_places(call: ConvCall) -> None:
    device = call.x[0].device
    for name, tensor in _tensors(call):
        if tensor.device != device:
            raise ValueError(f"{call.op}: {name} is on {tensor.device}, but x is on {device}")
        if not tensor.is_contiguous():
            raise ValueError(
                f"{call.op}: {name} must be contiguous, but it is {list(tensor.shape)} with "
                f"strides {list(tensor.stride())}"
            )
        refuse_gradients(call.op, tensor)
