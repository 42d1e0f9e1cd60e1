"""The backends of the long convolution."""

import math
from functools import partial

from sweep.backends.shared.backend import (
    CAUSAL_IN_1D,
    NEEDS_CAPABILITY,
    UP_TO_FP32,
    Backend,
    Family,
    Limit,
    capability_from,
)
from sweep.backends.shared.costs import (
    Estimate,
    Work,
    busy_ms,
    item_bytes,
    passes,
)
from sweep.backends.shared.fused_tile import Tile, has_tile
from sweep.backends.shared.look import Look
from sweep.core.device import GIB, Card, Device, most_shared_bytes
from sweep.core.point import Params, extents

CALL_OVERHEAD_MS = 0.05

ZERO, CIRCULAR = BOUNDARIES = ("zero", "circular")
NO_CAUSAL_CIRCLE = "round a circle, the first token would see the last"


def wraps(p: Params) -> bool:
    return p.get("boundary") == CIRCULAR


def grid_halves(p: Params) -> tuple[int, ...]:
    """G for each axis, where the filter's grid has 2G - 1 points."""
    double = p.get("grid") == "double" and not wraps(p)
    return extents(p) if double else tuple([(extent + 1) // 2 for extent in extents(p)])


def grid_taps(p: Params) -> tuple[int, ...]:
    """The extents of a point's filter."""
    halves = grid_halves(p)
    return halves if p.get("causal") else tuple([2 * half - 1 for half in halves])


def taps(p: Params) -> tuple[int, ...]:
    """The extents of the filter that a backend is given. Round a circle, it repeats."""
    if "taps" in p:
        return tuple(p["taps"])
    return tuple(2 * extent - 1 for extent in extents(p)) if wraps(p) else grid_taps(p)


def padded_extents(p: Params) -> tuple[int, ...]:
    """The least transform without wrap-around, forwards or backwards: R plus the filter's reach."""
    reaches = [count - 1 if p.get("causal") else count // 2 for count in taps(p)]
    return tuple(r + min(reach, r - 1) for r, reach in zip(extents(p), reaches, strict=True))


def fused_tile(p: Params) -> Tile:
    """The tile that `native_fused` takes, where it has one."""
    return Tile.holding(extents(p), padded_extents(p))


def _tile_fits(p: Params, device: Device) -> bool:
    needed = fused_tile(p).shared_bytes(bool(p.get("backward")))
    return device.capability is None or needed <= most_shared_bytes(device.capability)


def tiled_scratch(p: Params) -> float:
    """`native_tiled` holds four tensors for a group of channels: 2 GiB, or one channel's."""
    channel = 16 * p["batch_size"] * math.prod(padded_extents(p))
    return float(min(channel * p["hidden_dim"], max(channel, 2 * GIB)))


def filters(p: Params) -> int:
    return int(p["batch_size"]) if p["per_sample_filter"] else 1


def _estimate(moved: float, held: float, p: Params, work: Work, card: Card) -> Estimate:
    """A forward pass moves and holds so many bytes for each value of a padded signal or filter."""
    padded = (p["batch_size"] + filters(p)) * p["hidden_dim"] * math.prod(padded_extents(p))
    ms = CALL_OVERHEAD_MS * passes(p) + busy_ms(card, 0, work.bytes + moved * padded * passes(p))
    repeated = item_bytes(p) * filters(p) * p["hidden_dim"] * math.prod(taps(p)) if wraps(p) else 0
    peak = work.bytes + (held * padded + repeated) * (2 if p["backward"] else 1)
    return Estimate(ms, peak / GIB)


def _tiled_estimate(p: Params, work: Work, card: Card) -> Estimate:
    held = tiled_scratch(p) * (1.5 if p["backward"] else 1)
    passing = _estimate(14, 0, p, work, card)
    return Estimate(passing.ms, passing.mem_gb + held / GIB)


# Offsets have 64 bits, but a position along one padded axis has 32.
AXIS_FITS = Limit("takes at most 512M tokens an axis", lambda p, _: max(extents(p)) <= 2**29)
# A pass counts the columns of a plane in 32 bits.
PLANE_FITS = Limit(
    "takes at most 2^31 padded tokens", lambda p, _: math.prod(padded_extents(p)) <= 2**31
)

TORCH_FFT = Backend(
    "torch_fft",
    "torch.fft in fp32",
    "sweep.ops.long_conv.pytorch:TORCH_FFT",
    partial(_estimate, 90, 16),
    is_pytorch=True,
    look=Look(marker="D"),
)
NATIVE_FUSED = Backend(
    "native_fused",
    "transforms, product and inverse in one launch, in the input's dtype",
    "sweep.ops.long_conv.fused:FUSED",
    partial(_estimate, 8, 0),  # It moves only the operands. The 8 stands for its arithmetic.
    limits=(
        Limit(
            "takes at most 64 tokens an axis in 2D, or 32K with the filter's reach in 1D",
            lambda p, _: has_tile(extents(p), padded_extents(p)),
        ),
        UP_TO_FP32,
        capability_from(8),
        # After the first limit, which it relies on.
        Limit(f"{NEEDS_CAPABILITY} 9.0 to 11.0 for the shared memory of its tile", _tile_fits),
    ),
    gpu_only=True,
    library="long_conv/fused",
    compiles=True,
)
NATIVE_TILED = Backend(
    "native_tiled",
    "our own transforms, in a few passes with padding and product folded in",
    "sweep.ops.long_conv.tiled.planning:TILED",
    _tiled_estimate,
    limits=(UP_TO_FP32, AXIS_FITS, PLANE_FITS, capability_from(8)),
    gpu_only=True,
    library="long_conv/tiled/rows",
    compiles=True,
    look=Look(marker="o"),
)
NATIVE_CUFFT = Backend(
    "native_cufft",
    "cuFFT transforms of two channels at once, and our product",
    "sweep.ops.long_conv.cufft:CUFFT",
    partial(_estimate, 50, 5),
    limits=(UP_TO_FP32, AXIS_FITS, capability_from(8)),
    gpu_only=True,
    library="long_conv/cufft",
    look=Look(marker="h"),
)


def _has_capability(device: Device, majors: range) -> bool:
    return device.capability is None or device.capability[0] in majors


def _is_hopper_or_later(device: Device) -> bool:
    return device.capability is None or device.capability[0] >= 9


def _subq_reaches(p: Params, device: Device) -> bool:
    """Its transforms have at most 8192 points, or 2048 before Hopper. 1D takes two in turn."""
    points = 8192 if _is_hopper_or_later(device) else 2048
    if p["data_dim"] == 2:
        return max(extents(p)) <= points // 2
    # A long filter that is not causal goes to the causal kernel, on a padded input.
    (length,) = extents(p) if p.get("causal") else padded_extents(p)
    return length <= points**2 // 2


_SUBQ_PACKAGES = ("subquadratic-ops-torch-cu13", "subquadratic-ops-torch-cu12")
# Its requirements would replace torch's cuDNN, which these kernels do not use.
_SUBQ_INSTALL = "pip install --no-deps subquadratic-ops-torch-cu13==0.3.1 'apache-tvm-ffi>=0.1.12'"

SUBQ_OPS_FUSED = Backend(
    "subq_ops_fused",
    "NVIDIA's fused 2D kernel, in the input's dtype",
    "sweep.ops.long_conv.subq:FUSED",
    partial(_estimate, 8, 2),
    limits=(
        Limit("is for 2D", lambda p, _: p["data_dim"] == 2),
        Limit("takes at most 64 tokens an axis", lambda p, _: max(extents(p)) <= 64),
        UP_TO_FP32,
        capability_from(8),
        # Other cards lack the shared memory for its tile of 128.
        Limit(
            f"{NEEDS_CAPABILITY} 9.0 to 11.0 above 32 tokens an axis",
            lambda p, device: max(extents(p)) <= 32 or _has_capability(device, range(9, 12)),
        ),
    ),
    gpu_only=True,
    imports=("subquadratic_ops_torch.fused_fft_conv2d",),
    distributions=_SUBQ_PACKAGES,
    install=_SUBQ_INSTALL,
)
SUBQ_OPS = Backend(
    "subq_ops",
    "NVIDIA's FFT convolution kernels, in fp32",
    "sweep.ops.long_conv.subq:GENERAL",
    partial(_estimate, 40, 10),
    limits=(
        Limit("is for 1D and 2D", lambda p, _: p["data_dim"] <= 2),
        Limit(
            "needs 2 or more tokens an axis in 2D",
            lambda p, _: p["data_dim"] == 1 or min(extents(p)) >= 2,
        ),
        Limit(
            "takes at most 4096 an axis in 2D, and 32M in 1D with a centred filter's reach "
            "(1024 and 2M before Hopper)",
            _subq_reaches,
        ),
        UP_TO_FP32,
        capability_from(8),
    ),
    gpu_only=True,
    imports=tuple(
        f"subquadratic_ops_torch.{name}"
        for name in ("fft_conv2d", "fft_conv1d", "fft_causal_conv1d")
    ),
    distributions=_SUBQ_PACKAGES,
    install=_SUBQ_INSTALL,
)

CUDNN = Backend(
    "cudnn",
    "cuDNN's causal FFT convolution, in the input's dtype",
    "sweep.ops.long_conv.cudnn:CUDNN",
    partial(_estimate, 20, 8),
    limits=(
        Limit("is for causal 1D", lambda p, _: bool(p.get("causal"))),
        Limit(
            "takes at most 16M tokens (8M before Hopper)",
            lambda p, device: max(extents(p)) <= (2**24 if _is_hopper_or_later(device) else 2**23),
        ),
        UP_TO_FP32,
        capability_from(8),
    ),
    gpu_only=True,
    # The package imports with any cuDNN. Our module does not, and says why.
    imports=("cudnn.ops.fft_causal_conv1d", "sweep.ops.long_conv.cudnn"),
    distributions=("nvidia-cudnn-frontend", "nvidia-cudnn-cu13", "nvidia-cudnn-cu12"),
    install="pip install --no-deps 'nvidia-cudnn-frontend>=1.32' 'nvidia-cudnn-cu13>=9.26'",
    compiles=True,
)

BACKENDS = (NATIVE_FUSED, NATIVE_TILED, NATIVE_CUFFT, TORCH_FFT, SUBQ_OPS_FUSED, SUBQ_OPS, CUDNN)
CHAINS = {
    "auto": ("native_fused", "native_tiled", "native_cufft", "torch_fft"),
    "subq_auto": ("subq_ops_fused", "subq_ops", "torch_fft"),
}

LIMITS = (
    CAUSAL_IN_1D,
    Limit(
        f"is causal only with boundary zero: {NO_CAUSAL_CIRCLE}",
        lambda p, _: not (p.get("causal") and wraps(p)),
    ),
)

FAMILY = Family("sweep.workloads.fftconv.bench:FftconvBench", BACKENDS, CHAINS, LIMITS)
