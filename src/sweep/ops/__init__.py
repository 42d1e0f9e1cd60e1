"""Operations on tensors: each kernel's Python face beside its plain PyTorch form."""

from sweep.ops.long_conv import fftconv

__all__ = ["fftconv"]
