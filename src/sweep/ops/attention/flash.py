"""The backends `fa4` and `fa2`. Their windows are for 1D."""

from importlib import import_module

import torch
from torch import Tensor

from sweep.ops.attention.mask import Mask


@torch.compiler.disable  # type: ignore[untyped-decorator]
def fa4(q: Tensor, k: Tensor, v: Tensor, mask: Mask) -> Tensor:
    """FlashAttention-4, which compiles itself and cannot be traced."""
    flash_attention = import_module("flash_attn.cute").flash_attn_func
    window = mask.sides if mask.window else (None, None)
    out: Tensor = flash_attention(
        q, k, v, softmax_scale=1.0, causal=mask.causal, window_size=window
    )[0]
    return out


def fa2(q: Tensor, k: Tensor, v: Tensor, mask: Mask) -> Tensor:
    """FlashAttention-2, which pads a head to a multiple of 8 by itself."""
    from flash_attn.flash_attn_interface import flash_attn_func

    window = mask.sides if mask.window else (-1, -1)
    out: Tensor = flash_attn_func(
        q, k, v, softmax_scale=1.0, causal=mask.causal, window_size=window
    )
    return out
