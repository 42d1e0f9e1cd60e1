"""The backends of the long convolution."""

from sweep.backends.backend import (
    CAUSAL_IN_1D,
    FORWARD_ONLY,
    Backend,
    Family,
    Limit,
    capability_from,
)

UP_TO_FP32 = Limit("needs bf16, fp16 or fp32", lambda p, _: p["dtype"] in ("bf16", "fp16", "fp32"))
# Offsets have 64 bits, but a position along one padded axis has 32.
AXIS_FITS = Limit("takes at most 512M tokens an axis", lambda p, _: p.get("resolution", 1) <= 2**29)

TORCH_FFT = Backend("torch_fft", "torch.fft in fp32", plain=True)
NATIVE_CUFFT = Backend(
    "native_cufft",
    "cuFFT transforms, with all else fused into our kernels",
    limits=(FORWARD_ONLY, UP_TO_FP32, AXIS_FITS, capability_from(8)),
    gpu_only=True,
    library="hyena",
)

FAMILY = Family((NATIVE_CUFFT, TORCH_FFT), {"auto": ("native_cufft", "torch_fft")}, (CAUSAL_IN_1D,))
