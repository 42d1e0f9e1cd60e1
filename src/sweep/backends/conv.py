"""The backends of the fp8 and NVFP4 convolutions."""

import math
from dataclasses import dataclass, replace
from functools import partial

from sweep.backends.shared.backend import Backend, Family, Limit, capability_from
from sweep.backends.shared.costs import (
    Estimate,
    Work,
    busy_ms,
)
from sweep.backends.shared.look import OURS, PYTORCH, RIVAL, Look
from sweep.core.device import GIB, Card, Device
from sweep.core.point import Params

CALL_OVERHEAD_MS = {"cuda": 0.05, "cpu": 3.0}
# What a convolution reaches of the card's nominal rate.
EFFICIENCY = 0.4
# The channels that fill 16 bytes, which is what the kernel loads at once.
CHANNEL_MULTIPLES = {"fp8": 16, "nvfp4": 32}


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
        (size + 2 * zeros - reach(p)) // p["stride"] + 1
        for size, zeros in zip(inputs, padding, strict=True)
    )
    return Extents(inputs, padding, outputs)


def reach(p: Params) -> int:
    return int(p["dilation"] * (p["kernel_size"] - 1) + 1)


def counts(p: Params) -> tuple[float, float, float]:
    """The values in the input, the weights and the output."""
    sizes = extents(p)
    return (
        float(p["batch_size"] * math.prod(sizes.inputs) * p["in_channels"]),
        float(p["out_channels"] * p["kernel_size"] ** p["data_dim"] * p["in_channels"]),
        float(p["batch_size"] * math.prod(sizes.outputs) * p["out_channels"]),
    )


def _estimate(p: Params, work: Work, card: Card, is_pytorch: bool = False) -> Estimate:
    inputs, weights, outputs = counts(p)
    # Plain PyTorch widens its operands and sums: to bf16 on a GPU, and to fp32 on a CPU.
    widened = (4 if card.device.kind == "cpu" else 2) * (inputs + weights + outputs)
    copies = 2 * widened if is_pytorch else 0
    copies += 10 * (inputs + weights) if p["time_quantize"] else 0
    ms = busy_ms(card, work.flops / EFFICIENCY, work.bytes + 2 * copies)
    return Estimate(CALL_OVERHEAD_MS[card.device.kind] + ms, (work.bytes + copies) / GIB)


def _rows_are_whole(p: Params, _: Device) -> bool:
    """A point names its format in `dtype`. To an op, that is the type of its result."""
    return bool(p["in_channels"] % CHANNEL_MULTIPLES[p.get("format", p["dtype"])] == 0)


WHOLE_ROWS = Limit("needs in_channels to be a multiple of 16, or of 32 for NVFP4", _rows_are_whole)
# On later cards the kernel has only a warp's products, and cuDNN has faster ones.
ON_HOPPER = Limit(
    "is picked on Hopper only",
    lambda _, device: device.capability is None or device.capability[0] == 9,
)

NATIVE = Backend(
    "native",
    "our implicit GEMM on tensor cores, through the public op",
    "sweep.ops.low_precision.conv:conv_native",
    _estimate,
    bench="sweep.workloads.conv.bench:NativeBench",
    limits=(WHOLE_ROWS, capability_from(9)),
    chain_limits=(ON_HOPPER,),
    gpu_only=True,
    library="low_precision/conv",
    look=OURS,
)
NATIVE_RAW = replace(
    NATIVE,
    name="native_raw",
    summary="the same, through the registered op alone",
    implementation=None,
    bench="sweep.workloads.conv.bench:RawBench",
    look=Look(),
)
CUDNN_BF16 = Backend(
    "cudnn_bf16",
    "cuDNN's convolution alone, on operands that are in bf16 already",
    estimate=_estimate,
    bench="sweep.workloads.conv.bench:CudnnBench",
    gpu_only=True,
    look=RIVAL,
)
TORCH = Backend(
    "torch",
    "a cast or an unpacking, then PyTorch's convolution",
    "sweep.ops.low_precision.conv:conv_torch",
    partial(_estimate, is_pytorch=True),
    is_pytorch=True,
    look=PYTORCH,
)

FAMILY = Family(
    "sweep.workloads.conv.bench:ConvBench",
    (NATIVE, NATIVE_RAW, CUDNN_BF16, TORCH),
    {"auto": ("native", "torch")},
)
