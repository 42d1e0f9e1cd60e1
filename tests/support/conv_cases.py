"""Convolutions whose sums are exact in any order, and their results from float64."""

import torch
import torch.nn.functional as F

from sweep.ops.low_precision.conv import fp8_conv, nvfp4_conv
from sweep.ops.low_precision.conv_call import ConvCall
from sweep.workloads.conv.reference import decode

E4M3 = torch.float8_e4m3fn
FORMATS = ("fp8", "nvfp4")


def operand(format_, shape, device):
    if format_ == "fp8":
        return (torch.randint(-2, 3, shape, device=device).float().to(E4M3),)
    *rows, channels = shape
    packed = torch.randint(256, (*rows, channels // 2), dtype=torch.uint8, device=device)
    return packed, (torch.randint(1, 5, (*rows, channels // 16), device=device) / 2).to(E4M3)


def make_call(
    format_, x, filters, taps, *, cached=0, residual=False, bias=True, device="cpu", **settings
):
    """`x` is a shape. `out` is left None."""
    call = ConvCall(
        format_,
        operand(format_, x, device),
        operand(format_, (filters, *taps, x[-1]), device),
        (torch.randint(-9, 10, (filters,), device=device) / 4).bfloat16() if bias else None,
        operand(format_, (x[0], cached, *x[2:]), device) if cached else None,
        None,
        **{"stride": 1, "padding": 0, "dilation": 1, "alpha": 0.75, "out": None} | settings,
    )
    if not residual:
        return call
    shape = expected(call).movedim(-1, 1).shape
    return call._replace(residual=torch.randn(shape, device=device).mul(20).bfloat16())


def expected(call):
    frames = [call.x] if call.cached is None else [call.cached, call.x]
    x = torch.cat([decode(part, torch.float64) for part in frames], 1).movedim(-1, 1)
    w = decode(call.w, torch.float64).movedim(-1, 1)
    convolve = F.conv3d if x.ndim == 5 else F.conv2d
    with torch.backends.cudnn.flags(enabled=False):  # Its transforms would not be exact.
        y = convolve(x, w, None, call.stride, call.padding, call.dilation).movedim(1, -1)
    y = (float(call.alpha) * y + (0 if call.bias is None else call.bias)).bfloat16()
    return (y if call.residual is None else y.movedim(-1, 1) + call.residual).contiguous()


def public_op(call, **more):
    """The call as a user makes it."""
    function = fp8_conv if call.format == "fp8" else nvfp4_conv
    x, w, cached = (
        part[0] if call.format == "fp8" and part else part for part in (call.x, call.w, call.cached)
    )
    return function(
        x,
        w,
        call.bias,
        cached_frames=cached,
        residual=call.residual,
        stride=call.stride,
        padding=call.padding,
        dilation=call.dilation,
        alpha=call.alpha,
        out=call.out,
        **more,
    )
