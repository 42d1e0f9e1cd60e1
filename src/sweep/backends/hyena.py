"""The backends of the Hyena layer and of its long convolution."""

from sweep.backends.backend import CAUSAL_IN_1D, FORWARD_ONLY, Backend, Family, capability_from

TORCH_FFT = Backend("torch_fft", "torch.fft in fp32", plain=True)
NATIVE_CUFFT = Backend(
    "native_cufft",
    "cuFFT transforms, with all else fused into our kernels",
    limits=(FORWARD_ONLY, capability_from(8)),
    gpu_only=True,
    library="hyena",
)
NVSUBQ = Backend(
    "nvsubq",
    "nvSubquadratic's own layer",
    imports=("nvsubquadratic.modules.hyena_nd",),
    distributions=("nvsubquadratic",),
    install="pip install --no-deps nvsubquadratic==0.2.0 einops",
)

HYENA = Family(
    (NATIVE_CUFFT, TORCH_FFT, NVSUBQ), {"auto": ("native_cufft", "torch_fft")}, (CAUSAL_IN_1D,)
)
FFTCONV = Family((TORCH_FFT,), {"auto": ("torch_fft",)}, (CAUSAL_IN_1D,))
