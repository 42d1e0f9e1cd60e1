"""Operations on tensors: each kernel's Python face beside its plain PyTorch form."""

from sweep.ops.fp8_gemm import fp8_linear
from sweep.ops.long_conv import fftconv
from sweep.ops.short_conv import causal_conv1d

__all__ = ["causal_conv1d", "fftconv", "fp8_linear"]
