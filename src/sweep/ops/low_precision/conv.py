"""Convolutions in 2D and 3D of fp8 or NVFP4 operands, with their channels last."""

import functools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, is_inference_mode_enabled
from torch.autograd.graph import increment_version
from torch.compiler import is_compiling

from sweep.ops.dispatch.operands import aligned, delivered
from sweep.ops.dispatch.selection import choose, implementation
from sweep.ops.loading.toolchain import BuildError
from sweep.ops.low_precision.conv_call import (
    ConvCall,
    Operand,
    checked,
    refuse_gradients,
    result_shape,
)
from sweep.ops.low_precision.quantization import unpack_nvfp4

# The kernel takes a few microseconds, and the checks in Python take longer. The registered op makes
# the same checks, so eager calls after the first go straight to it. After one of these errors the
# call is made again with the checks in Python, which name the cause, mend the arguments or choose
# another backend. A fake tensor would meet no check in the op, so only a plain Tensor goes there.
_REFUSALS = (AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def fp8_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    cached_frames: Tensor | None = None,
    residual: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    alpha: float | Tensor = 1.0,
    fast_accum: bool = False,
    out: Tensor | None = None,
    backend: str = "auto",
) -> Tensor:
    """`alpha * conv(x, w) + bias` in bf16, as `[N, *R, Co]`. There is no backward pass.

    `x` is `[N, H, W, Ci]` or `[N, T, H, W, Ci]`, and `w` is `[Co, *taps, Ci]`, in `float8_e4m3fn`.
    `bias` is `[Co]` in bf16. All tensors are contiguous. `stride`, `padding` and `dilation` are as
    in `F.conv3d`. `cached_frames` come before those of `x`, and the padding goes around both. They
    must have been quantised with the scale of `x`, which two calls of `quantize_fp8` do not share.
    To use the cache's scale: `(x / scale).clamp(-448, 448).to(torch.float8_e4m3fn)`.
    `alpha` may be an fp32 tensor of one value, such as a product of scales from `quantize_fp8`.

    A `residual` of `[N, Co, *R]` in bf16 is added to the rounded result, which then has that
    layout. `out` receives the result, and may be `residual`. `fast_accum` lets the sums stay in the
    tensor cores, which on Hopper keep fewer bits than fp32. Without it, `native` adds them to an
    fp32 sum after at most 192 products.

    `native` copies an operand that does not start at a 16-byte boundary, or under `torch.compile`
    raises a RuntimeError. Compiled, the backend `torch` may skip the rounding before the residual.
    """
    if not is_compiling():
        try:
            if type(x) is Tensor and (op := _shortcut("fp8", backend, x.get_device())):
                if not is_inference_mode_enabled():
                    _mind_autograd("fp8_conv", out, x, w, bias, cached_frames, residual, alpha)
                number, scale = (alpha, None) if type(alpha) is float else _split(alpha)
                y = out
                if y is None:
                    y = _empty_result(x, w, cached_frames, residual, stride, padding, dilation)
                op[0](
                    y, x, w, bias, cached_frames, residual, stride, padding, dilation, number,
                    scale, fast_accum,
                )  # fmt: skip
                return y
        except _REFUSALS as error:
            if _is_failure(error):
                raise
    cached = None if cached_frames is None else (cached_frames,)
    call = ConvCall(
        "fp8", (x,), (w,), bias, cached, residual, stride, padding, dilation, alpha, out
    )
    return _run(call, backend, bool(fast_accum))


def nvfp4_conv(
    x: tuple[Tensor, Tensor],
    w: tuple[Tensor, Tensor],
    bias: Tensor | None = None,
    *,
    cached_frames: tuple[Tensor, Tensor] | None = None,
    residual: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    alpha: float | Tensor = 1.0,
    out: Tensor | None = None,
    backend: str = "auto",
) -> Tensor:
    """As `fp8_conv`, with each operand a pair `(packed, scales)` from `quantize_nvfp4`."""
    if not is_compiling():
        try:
            (codes, scales), (w_codes, w_scales) = x, w
            if type(codes) is Tensor and (op := _shortcut("nvfp4", backend, codes.get_device())):
                earlier, earlier_scales = (None, None) if cached_frames is None else cached_frames
                if not is_inference_mode_enabled():
                    _mind_autograd(
                        "nvfp4_conv", out, scales, w_scales, bias, earlier_scales, residual, alpha
                    )
                number, scale = (alpha, None) if type(alpha) is float else _split(alpha)
                y = out
                if y is None:
                    y = _empty_result(codes, w_codes, earlier, residual, stride, padding, dilation)
                op[0](
                    y, codes, scales, w_codes, w_scales, bias, earlier, earlier_scales, residual,
                    stride, padding, dilation, number, scale,
                )  # fmt: skip
                return y
        except _REFUSALS as error:
            if _is_failure(error):
                raise
    cached = cached_frames
    call = ConvCall("nvfp4", x, w, bias, cached, residual, stride, padding, dilation, alpha, out)
    return _run(call, backend, False)


def conv_torch(call: ConvCall, fast_accum: bool = False) -> Tensor:
    """The backend `torch`. On a GPU, cuDNN rounds to bf16 once more, before alpha and the bias."""
    kind = call.x[0].device.type
    dtype = torch.bfloat16 if kind == "cuda" else torch.float32
    frames = _widened(call.x, dtype)
    if call.cached is not None:
        frames = torch.cat([_widened(call.cached, dtype), frames], 1)
    convolve = F.conv3d if frames.ndim == 5 else F.conv2d
    views = frames.movedim(-1, 1), _widened(call.w, dtype).movedim(-1, 1)  # channels-last format
    # Under autocast the sums could overflow fp16.
    with torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext():
        y = convolve(*views, None, call.stride, call.padding, call.dilation)
    y = finish(y.movedim(1, -1), call.alpha, call.bias, call.residual)
    return delivered(y, call.out)


def finish(
    y: Tensor, alpha: float | Tensor, bias: Tensor | None, residual: Tensor | None
) -> Tensor:
    """All that follows the sums `y`."""
    if isinstance(alpha, Tensor):
        factor = alpha.reshape(1)  # Without an axis it would be rounded to the dtype of y.
        y = y * factor if bias is None else torch.addcmul(bias, y, factor)
    elif bias is not None:
        y = torch.add(bias, y, alpha=alpha)
    elif alpha != 1:
        y = y * alpha
    y = y.bfloat16()
    return (y if residual is None else residual + y.movedim(-1, 1)).contiguous()


def conv_native(call: ConvCall, fast_accum: bool = False) -> Tensor:
    """The backend `native`, for a call that has been checked."""
    if not is_compiling():
        cached = None if call.cached is None else _aligned(call.cached)
        call = call._replace(x=_aligned(call.x), w=_aligned(call.w), cached=cached)
        _mind_autograd(call.op, call.out)
    out = call.x[0].new_empty(call.shape, dtype=torch.bfloat16) if call.out is None else call.out
    native_op(call.format)(*native_arguments(call._replace(out=out), fast_accum))
    return out


def native_arguments(call: ConvCall, fast_accum: bool) -> tuple[Any, ...]:
    """Those of the registered op. It takes one more, the name of a plan, in place of its choice."""
    cached = call.cached or (None,) * len(call.x)
    operands = (call.out, *call.x, *call.w, call.bias, *cached, call.residual)
    settings = (call.stride, call.padding, call.dilation, *_split(call.alpha))
    return (*operands, *settings, fast_accum) if call.format == "fp8" else (*operands, *settings)


def native_op(format_: str) -> Callable[..., None]:
    """The registered op, once its library is loaded."""
    op: Callable[..., None] = getattr(torch.ops.seqsweep, f"{format_}_conv").default
    return op


def native_plans(call: ConvCall) -> list[str]:
    """The ways in which the kernel can divide this call. The first is the one that it chooses."""
    cached = None if call.cached is None else call.cached[0]
    names: str = torch.ops.seqsweep.conv_plans.default(
        call.x[0], call.w[0], cached, call.stride, call.padding, call.dilation
    )
    return names.split()


def _run(call: ConvCall, backend: str, fast_accum: bool) -> Tensor:
    call = checked(call)
    x, format_ = call.x[0], call.format
    # The extents have no say in the choice, so one compiled graph can serve them all.
    chosen = choose(
        "conv",
        backend,
        x.device,
        torch.bfloat16,
        (1,),
        format=format_,
        in_channels=call.in_channels,
    )
    form = implementation("conv", chosen)
    if not is_compiling() and form is conv_native:
        op: Any = native_op(format_)  # Calling it only passes its arguments on to `_op`.
        _shortcut(format_, backend, x.get_device())[:] = [op._op]
    y: Tensor = form(call, fast_accum)
    return y


@functools.lru_cache(maxsize=1024)
def _shortcut(format_: str, backend: str, device_index: int) -> list[Callable[..., None]]:
    """Holds the registered op, once a checked call has found that the backend calls it.

    Reading a tensor's `device` and `shape` for the key would take as long as the rest of the call.
    """
    return []


def _is_failure(error: Exception) -> bool:
    """Whether the build or the device is at fault, so that a second call would only repeat it."""
    return isinstance(error, BuildError | torch.OutOfMemoryError) or "CUDA error" in str(error)


def _mind_autograd(op: str, out: Tensor | None, *arguments: object) -> None:
    """The registered op neither records a gradient nor says that it has overwritten `out`."""
    refuse_gradients(op, out, *arguments)
    if out is not None:
        increment_version(out)


_known_shape = functools.lru_cache(maxsize=1024)(result_shape)


def _empty_result(
    x: Tensor, w: Tensor, cached: Tensor | None, residual: Tensor | None, *settings: Any
) -> Tensor:
    earlier = None if cached is None else cached.shape
    shape = _known_shape("conv", x.shape, w.shape, earlier, *settings, residual is None)
    return x.new_empty(shape, dtype=torch.bfloat16)


def _split(alpha: float | Tensor) -> tuple[float, Tensor | None]:
    return (1.0, alpha) if isinstance(alpha, Tensor) else (alpha, None)


def _aligned(operand: Operand) -> Operand:
    return [aligned(part) for part in operand]


def _widened(operand: Operand, dtype: torch.dtype) -> Tensor:
    values, *scales = operand
    return unpack_nvfp4(values, scales[0], dtype) if scales else values.to(dtype)
