"""The low-precision convolution's parameters and least work."""

import math

from sweep.backends.conv import counts, extents, reach
from sweep.backends.shared.costs import Work
from sweep.core.point import Params
from sweep.workloads.shared.parameters import COMPILE
from sweep.workloads.spec import Parameter, Spec

VALUE_BYTES = {"fp8": 1.0, "nvfp4": 9 / 16}
BLOCK = 16  # the channels that share an NVFP4 scale


def _work(p: Params) -> Work:
    """Of the point's dtype on every backend, so `cudnn_bf16` moves more than its `gbps` says."""
    inputs, weights, outputs = counts(p)
    sizes = extents(p)
    # A stride past the filter leaves inputs unread.
    pairs = zip(sizes.inputs, sizes.outputs, strict=True)
    read = inputs * math.prod(min(1, count * p["kernel_size"] / size) for size, count in pairs)
    operands = (
        2 * (inputs + weights) if p["time_quantize"] else VALUE_BYTES[p["dtype"]] * (read + weights)
    )
    results = 2 * (p["out_channels"] + outputs * (2 if p["residual"] else 1))
    return Work(2 * outputs * weights / p["out_channels"], operands + results)


def _conflict(p: Params) -> tuple[str, str] | None:
    if p["data_dim"] == 2:
        for name, only in (("frames", 1), ("cached_frames", 0)):
            if p[name] != only:
                return name, f"{p[name]} needs data_dim 3"
    if p["dtype"] == "nvfp4" and p["in_channels"] % BLOCK:
        return "in_channels", f"{p['in_channels']} is not a multiple of {BLOCK}, as NVFP4 needs"
    if min(extents(p).outputs) < 1:
        spans = f"with dilation {p['dilation']} spans {reach(p)} positions"
        return "kernel_size", f"{p['kernel_size']} {spans}, more than the padded input has"
    return None


SPEC = Spec(
    "conv",
    "2D or 3D convolution of fp8 or NVFP4 operands, with channels last",
    (
        Parameter("dtype", str, "fp8", "the operands' format", tuple(VALUE_BYTES)),
        Parameter("data_dim", int, 3, "number of axes", choices=(2, 3)),
        Parameter("batch_size", int, 1, "samples in a call"),
        Parameter("resolution", int, None, "rows and columns of a frame"),
        Parameter(
            "frames",
            int,
            lambda p: p["resolution"] if p["data_dim"] == 3 else 1,
            "new frames; by default the resolution in 3D",
        ),
        Parameter("cached_frames", int, 0, "earlier frames, in place of padding in time", least=0),
        Parameter("in_channels", int, None, "channels of the input"),
        Parameter("out_channels", int, lambda p: p["in_channels"], "by default in_channels"),
        Parameter("kernel_size", int, 3, "taps along each axis"),
        Parameter("stride", int, 1, "distance between outputs"),
        Parameter("dilation", int, 1, "distance between taps"),
        Parameter(
            "padding",
            int,
            lambda p: (reach(p) - 1) // 2,
            "zeros on each side; by default half of the filter's reach",
            least=0,
        ),
        Parameter("residual", bool, False, "add a residual, with channels first"),
        Parameter("time_quantize", bool, False, "quantise the bf16 operands within the timed call"),
        Parameter("fast_accum", bool, False, "leave native's fp8 sums in the tensor cores"),
        COMPILE,
    ),
    _work,
    conflict=_conflict,
)
