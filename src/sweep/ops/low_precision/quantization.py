"""The formats fp8 (e4m3, with one scale a tensor) and NVFP4. All is plain PyTorch.

NVFP4 has two e2m1 codes a byte, the low nibble first. A code's bit 3 is its sign, and its other
bits number the magnitudes 0, 0.5, 1, 1.5, 2, 3, 4 and 6. Each 16 values along the last axis share
an e4m3 scale.
"""

import torch
from torch import Tensor

E4M3 = torch.float8_e4m3fn
BLOCK = 16

_LARGEST_E4M3 = 448.0
_LARGEST_E2M1 = 6.0
_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)  # between neighbouring magnitudes
_WIDE = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


def quantize_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
    """`(values, scale)`, such that `values * scale` is nearest to `x`.

    `values` is contiguous, in `float8_e4m3fn`. `scale` is one fp32 value on the same device: the
    largest magnitude over 448, or 1 if all are zero. It is not finite if any value is not.
    """
    exact = _widened("quantize_fp8", x)
    largest = torch.linalg.vector_norm(exact, torch.inf) if x.numel() else exact.new_zeros(())
    scale = (largest / _LARGEST_E4M3).clamp(min=torch.finfo(torch.float32).tiny)
    scale = scale.masked_fill(largest == 0, 1)
    return (exact / scale).to(E4M3), scale


def quantize_nvfp4(x: Tensor) -> tuple[Tensor, Tensor]:
    """`(packed, scales)` for `x` of `[..., C]`: `[..., C / 2]` in uint8, `[..., C / 16]` in e4m3.

    A block's scale is its largest magnitude over 6, rounded, and at most 448. Each value then takes
    the nearest code under that scale, or in a tie the even one. So magnitudes end at 2688, and a
    block whose scale rounds to 0 becomes zeros. A NaN makes its block's scale NaN.
    """
    exact = _widened("quantize_nvfp4", x)
    if x.ndim == 0 or x.shape[-1] % BLOCK:
        raise ValueError(
            f"quantize_nvfp4: the last axis of x must be a multiple of {BLOCK}, "
            f"but x is {list(x.shape)}"
        )
    blocks = exact.unflatten(-1, (x.shape[-1] // BLOCK, BLOCK))
    sizes = blocks.abs()
    scales = (sizes.amax(-1) / _LARGEST_E2M1).clamp(max=_LARGEST_E4M3).to(E4M3)
    unit = scales.float().unsqueeze(-1)
    unit = unit.masked_fill(unit == 0, torch.nan)  # No value then passes a midpoint.
    codes = blocks.signbit().to(torch.uint8) << 3
    # These products are exact, where a quotient could round to a tie.
    for below, midpoint in enumerate(_MIDPOINTS):
        codes += sizes >= midpoint * unit if below % 2 else sizes > midpoint * unit
    return (codes[..., 0::2] | codes[..., 1::2] << 4).flatten(-2), scales


def dequantize_nvfp4(packed: Tensor, scales: Tensor) -> Tensor:
    """The values in fp32, which are exact in bf16 and in fp16 too."""
    check_nvfp4("dequantize_nvfp4: ", packed, scales)
    return unpack_nvfp4(packed, scales, torch.float32)


def unpack_nvfp4(packed: Tensor, scales: Tensor, dtype: torch.dtype) -> Tensor:
    """The same without checks, in any of those types."""
    shifts = torch.arange(4, -1, -4, dtype=torch.int8, device=packed.device)
    leading = packed.view(torch.int8).unsqueeze(-1) << shifts
    # A code's sign in bit 7 and its other bits in 4 to 2 make an e4m3 of 2^-6 times its value.
    small = (leading >> 2 & ~0b01100011).view(E4M3).to(dtype)
    return (small.reshape(*scales.shape, BLOCK) * (scales.to(dtype) * 64).unsqueeze(-1)).flatten(-2)


def check_nvfp4(prefix: str, packed: Tensor, scales: Tensor) -> None:
    """Raise a ValueError that starts with `prefix` unless the two belong together."""
    check_dtype(f"{prefix}packed", packed, torch.uint8)
    check_dtype(f"{prefix}scales", scales, E4M3)
    if packed.ndim == 0 or packed.shape[-1] % (BLOCK // 2):
        raise ValueError(
            f"{prefix}packed must have {BLOCK // 2} bytes for each block of {BLOCK} values along "
            f"its last axis, but it is {list(packed.shape)}"
        )
    wanted = [*packed.shape[:-1], packed.shape[-1] // (BLOCK // 2)]
    if list(scales.shape) != wanted:
        raise ValueError(
            f"{prefix}scales must be {wanted}, one for each {BLOCK} values, "
            f"not {list(scales.shape)}"
        )
    if scales.device != packed.device:
        raise ValueError(f"{prefix}scales is on {scales.device}, but packed is on {packed.device}")


def check_dtype(subject: str, tensor: object, dtype: torch.dtype) -> None:
    if not isinstance(tensor, Tensor) or tensor.dtype != dtype:
        raise ValueError(f"{subject} must be a tensor of {dtype}, not {_kind(tensor)}")


def _widened(op: str, x: Tensor) -> Tensor:
    if not isinstance(x, Tensor) or x.dtype not in _WIDE:
        raise ValueError(f"{op}: x must be a tensor of bf16, fp16, fp32 or fp64, not {_kind(x)}")
    return x.detach().contiguous().float()


def _kind(value: object) -> str:
    return str(value.dtype) if isinstance(value, Tensor) else type(value).__name__
