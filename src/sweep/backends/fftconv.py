"""The backends of the long convolution."""

from sweep.backends.backend import (
    CAUSAL_IN_1D,
    Backend,
    Family,
    Limit,
    capability_from,
)
from sweep.core.point import Params


def extents(p: Params) -> tuple[int, ...]:
    """A call of a layer or an op gives its own. A point's are all the same."""
    return tuple(p.get("extents") or [p["resolution"]] * p["data_dim"])


def taps(p: Params) -> tuple[int, ...]:
    """The filter's extents: a call's own, or those that the grid gives."""
    if "taps" in p:
        return tuple(p["taps"])
    halves = [extent if p.get("grid") == "double" else (extent + 1) // 2 for extent in extents(p)]
    return tuple(half if p.get("causal") else 2 * half - 1 for half in halves)


def padded_extents(p: Params) -> tuple[int, ...]:
    """The least transform without wrap-around, forwards or backwards: R plus the filter's reach."""
    reaches = [count - 1 if p.get("causal") else count // 2 for count in taps(p)]
    return tuple(r + min(reach, r - 1) for r, reach in zip(extents(p), reaches, strict=True))


UP_TO_FP32 = Limit("needs bf16, fp16 or fp32", lambda p, _: p["dtype"] in ("bf16", "fp16", "fp32"))
# Offsets have 64 bits, but a position along one padded axis has 32.
AXIS_FITS = Limit("takes at most 512M tokens an axis", lambda p, _: p.get("resolution", 1) <= 2**29)
UNTRIED_BACKWARD = Limit(
    "trains only by name, as its backward pass has not run on a GPU",
    lambda p, _: not p.get("backward"),
)

TORCH_FFT = Backend("torch_fft", "torch.fft in fp32", plain=True)
NATIVE_CUFFT = Backend(
    "native_cufft",
    "cuFFT transforms, with all else fused into our kernels",
    limits=(UP_TO_FP32, AXIS_FITS, capability_from(8)),
    chain_limits=(UNTRIED_BACKWARD,),
    gpu_only=True,
    library="hyena",
)

FAMILY = Family((NATIVE_CUFFT, TORCH_FFT), {"auto": ("native_cufft", "torch_fft")}, (CAUSAL_IN_1D,))
