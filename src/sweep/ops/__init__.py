"""Operations on tensors: each kernel's Python face beside its plain PyTorch form."""

from sweep.ops.conv import fp8_conv, nvfp4_conv
from sweep.ops.fp8_gemm import fp8_linear
from sweep.ops.long_conv import fftconv
from sweep.ops.quantization import dequantize_nvfp4, quantize_fp8, quantize_nvfp4
from sweep.ops.short_conv import causal_conv1d

__all__ = [
    "causal_conv1d",
    "dequantize_nvfp4",
    "fftconv",
    "fp8_conv",
    "fp8_linear",
    "nvfp4_conv",
    "quantize_fp8",
    "quantize_nvfp4",
]
