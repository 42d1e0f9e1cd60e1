"""Operations on tensors: the call of each kernel, beside the same function in plain PyTorch."""

from sweep.ops.long_conv.function import fftconv
from sweep.ops.low_precision.conv import fp8_conv, nvfp4_conv
from sweep.ops.low_precision.gemm import fp8_linear
from sweep.ops.low_precision.quantization import dequantize_nvfp4, quantize_fp8, quantize_nvfp4
from sweep.ops.short_conv.function import causal_conv1d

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
