"""The backends of the fp8 matrix product."""

from functools import partial

from sweep.backends.shared.backend import (
    FORWARD_ONLY,
    NEEDS_CAPABILITY,
    Backend,
    Family,
    Limit,
    capability_from,
)
from sweep.backends.shared.costs import (
    Estimate,
    Work,
    busy_ms,
)
from sweep.backends.shared.look import OURS, PYTORCH, RIVAL
from sweep.core.device import GIB, Card
from sweep.core.point import Params

CALL_OVERHEAD_MS = 0.02
# Plain PyTorch writes each operand in fp32 and reads it again, and likewise the result.
FP32_BYTES = 4


def _estimate(p: Params, work: Work, card: Card, copied_bytes: int = 0) -> Estimate:
    copies = copied_bytes * ((p["m"] + p["n"]) * p["k"] + p["m"] * p["n"])
    ms = busy_ms(card, work.flops, work.bytes + 2 * copies)
    return Estimate(CALL_OVERHEAD_MS + ms, (work.bytes + copies) / GIB)


# Offsets have 64 bits, but a position along one axis has 32.
AXES_FIT = Limit(
    "takes m, k and n up to 1024M", lambda p, _: max(p.get("m", 1), p["k"], p["n"]) <= 2**30
)
WARPS_FOR_GEMV = Limit(
    "takes warps only for m = 1 and k a multiple of 16",
    lambda p, _: not p.get("warps") or (p["m"] == 1 and p["k"] % 16 == 0),
)
NO_WARPS = Limit("does not take warps", lambda p, _: not p.get("warps"))
IN_SIXTEENS = Limit(
    "needs k and n to be multiples of 16", lambda p, _: p["k"] % 16 == 0 and p["n"] % 16 == 0
)
HAS_FP8 = Limit(
    f"{NEEDS_CAPABILITY} 8.9 or later",
    lambda _, device: device.capability is None or device.capability >= (8, 9),
    of_the_card=True,
)

NATIVE = Backend(
    "native",
    "our GEMV for m = 1, and our tensor-core tiles for more rows",
    "sweep.ops.low_precision.gemm:fp8_linear_native",
    _estimate,
    bench="sweep.workloads.fp8_gemm.bench:NativeBench",
    limits=(FORWARD_ONLY, AXES_FIT, WARPS_FOR_GEMV, capability_from(9)),
    gpu_only=True,
    library="low_precision/gemm",
    look=OURS,
)
SCALED_MM = Backend(
    "scaled_mm",
    "torch._scaled_mm (cuBLASLt), with fast accumulation",
    "sweep.ops.low_precision.gemm:fp8_linear_scaled_mm",
    _estimate,
    bench="sweep.workloads.fp8_gemm.bench:ScaledMmBench",
    limits=(FORWARD_ONLY, IN_SIXTEENS, NO_WARPS, HAS_FP8),
    gpu_only=True,
    look=RIVAL,
)
TORCH = Backend(
    "torch",
    "a cast to fp32, then torch.mm",
    "sweep.ops.low_precision.gemm:fp8_linear_torch",
    partial(_estimate, copied_bytes=FP32_BYTES),
    limits=(NO_WARPS,),
    is_pytorch=True,
    look=PYTORCH,
)

FAMILY = Family(
    "sweep.workloads.fp8_gemm.bench:Fp8GemmBench",
    (NATIVE, SCALED_MM, TORCH),
    {"auto": ("native", "torch")},
)
