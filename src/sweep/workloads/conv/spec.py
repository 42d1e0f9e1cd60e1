"""The low-precision convolution's parameters and costs."""

import math
from dataclasses import dataclass

from sweep.core.device import GIB, Card
from sweep.core.point import Params
from sweep.workloads.spec import Costs, Estimate, Parameter, Spec, Work

CALL_OVERHEAD_MS = {"cuda": 0.05, "cpu": 3.0}
VALUE_BYTES = {"fp8": 1.0, "nvfp4": 9 / 16}
BLOCK = 16  # the channels that share an NVFP4 scale
# What a convolution reaches of the card's nominal rate.
EFFICIENCY = 0.4


@dataclass(frozen=True)
class Extents:
    """One number for each axis: frames (in 3D), rows and columns."""

    inputs: tuple[int, ...]  # with the cached frames
    padding: tuple[int, ...]
    outputs: tuple[int, ...]


def extents(p: Params) -> Extents:
    inputs = (p["cached_frames"] + p["frames"], p["resolution"], p["resolution"])[-p["data_dim"] :]
    padding = (0 if p["cached_frames"] else p["padding"], *[p["padding"]] * (p["data_dim"] - 1))
    outputs = tuple(
        (size + 2 * zeros - _reach(p)) // p["stride"] + 1
        for size, zeros in zip(inputs, padding, strict=True)
    )
    return Extents(inputs, padding, outputs)


def _reach(p: Params) -> int:
    return int(p["dilation"] * (p["kernel_size"] - 1) + 1)


def _counts(p: Params) -> tuple[float, float, float]:
    """The values in the input, the weights and the output."""
    sizes = extents(p)
    return (
        float(p["batch_size"] * math.prod(sizes.inputs) * p["in_channels"]),
        float(p["out_channels"] * p["kernel_size"] ** p["data_dim"] * p["in_channels"]),
        float(p["batch_size"] * math.prod(sizes.outputs) * p["out_channels"]),
    )


def _work(p: Params) -> Work:
    inputs, weights, outputs = _counts(p)
    sizes = extents(p)
    # A stride past the filter leaves inputs unread.
    pairs = zip(sizes.inputs, sizes.outputs, strict=True)
    read = inputs * math.prod(min(1, count * p["kernel_size"] / size) for size, count in pairs)
    operands = (
        2 * (inputs + weights) if p["time_quantize"] else VALUE_BYTES[p["dtype"]] * (read + weights)
    )
    results = 2 * (p["out_channels"] + outputs * (2 if p["residual"] else 1))
    return Work(2 * outputs * weights / p["out_channels"], operands + results)


def _estimate(p: Params, backend: str, card: Card) -> Estimate:
    inputs, weights, outputs = _counts(p)
    work = _work(p)
    # The plain form widens its operands and sums: to bf16 on a GPU, and to fp32 on a CPU.
    widened = (4 if card.device.kind == "cpu" else 2) * (inputs + weights + outputs)
    copies = 2 * widened if backend == "torch" else 0
    copies += 10 * (inputs + weights) if p["time_quantize"] else 0
    rate = EFFICIENCY * card.tflops * 1e12
    seconds = work.flops / rate + (work.bytes + 2 * copies) / (card.gbps * 1e9)
    return Estimate(CALL_OVERHEAD_MS[card.device.kind] + 1e3 * seconds, (work.bytes + copies) / GIB)


def _conflict(p: Params) -> tuple[str, str] | None:
    if p["data_dim"] == 2:
        for name, only in (("frames", 1), ("cached_frames", 0)):
            if p[name] != only:
                return name, f"{p[name]} needs data_dim 3"
    if p["dtype"] == "nvfp4" and p["in_channels"] % BLOCK:
        return "in_channels", f"{p['in_channels']} is not a multiple of {BLOCK}, as NVFP4 needs"
    if min(extents(p).outputs) < 1:
        spans = f"with dilation {p['dilation']} spans {_reach(p)} positions"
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
            lambda p: (_reach(p) - 1) // 2,
            "zeros on each side; by default half of the filter's reach",
            least=0,
        ),
        Parameter("residual", bool, False, "add a residual, with channels first"),
        Parameter("time_quantize", bool, False, "quantise the bf16 operands within the timed call"),
        Parameter("fast_accum", bool, False, "leave native's fp8 sums in the tensor cores"),
        Parameter("compile", bool, False, "run under torch.compile"),
    ),
    Costs(_work, _estimate),
    conflict=_conflict,
)
