"""The attention core, one function for each backend.

Each takes q, k and v of `[B, L, H, D]`, returns the same layout, and scales the logits by 1.
"""

import functools
from collections.abc import Callable
from importlib import import_module

import torch
import torch._dynamo.config
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention

Core = Callable[[Tensor, Tensor, Tensor, bool], Tensor]

_FLEX_BLOCK = 128
_MANY_COMPILES = 1 << 20
_FP32_HEAD_MULTIPLE = 4


def sdpa(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    """PyTorch's own choice of kernel."""
    head_dim = q.shape[-1]
    # PyTorch pads a 16-bit head for its flash kernel. An fp32 head that does not suit its
    # memory-efficient kernel would fall to the one that stores every logit.
    if q.dtype == torch.float32 and head_dim % _FP32_HEAD_MULTIPLE:
        q, k, v = (F.pad(part, (0, -head_dim % _FP32_HEAD_MULTIPLE)) for part in (q, k, v))
    out = F.scaled_dot_product_attention(
        q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), is_causal=causal, scale=1.0
    )
    return out.transpose(1, 2)[..., :head_dim]


def flex(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    """FlexAttention, compiled for each shape."""
    if torch.compiler.is_compiling():
        return _flex_core(q, k, v, causal)
    # Past the default limit of 8 shapes, torch would run it eagerly and store every logit.
    with torch._dynamo.config.patch(
        recompile_limit=_MANY_COMPILES, accumulated_recompile_limit=_MANY_COMPILES
    ):
        return _compiled_flex_core()(q, k, v, causal)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def fa4(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    """FlashAttention-4, which compiles itself and cannot be traced."""
    flash_attention = import_module("flash_attn.cute").flash_attn_func
    out: Tensor = flash_attention(q, k, v, softmax_scale=1.0, causal=causal)[0]
    return out


def fa2(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    """FlashAttention-2, which pads a head to a multiple of 8 by itself."""
    from flash_attn.flash_attn_interface import flash_attn_func

    out: Tensor = flash_attn_func(q, k, v, softmax_scale=1.0, causal=causal)
    return out


@functools.cache
def _compiled_flex_core() -> Core:
    return torch.compile(_flex_core, dynamic=False, fullgraph=True)


def _flex_core(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    mask = causal_block_mask(q.shape[1], q.device) if causal else None
    out = flex_attention(
        q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), block_mask=mask, scale=1.0
    )
    assert isinstance(out, Tensor)
    return out.transpose(1, 2)


def causal_block_mask(length: int, device: torch.device) -> BlockMask:
    """The causal mask, written down by blocks: `create_block_mask` would visit every logit."""
    count = (length + _FLEX_BLOCK - 1) // _FLEX_BLOCK
    blocks = torch.arange(count, dtype=torch.int32, device=device).view(1, 1, count)
    one_each = torch.ones_like(blocks)
    from_diagonal = (blocks.unsqueeze(-1) + blocks.unsqueeze(-2)) % count
    return BlockMask(
        seq_lengths=(length, length),
        kv_num_blocks=one_each,
        kv_indices=from_diagonal,
        full_kv_num_blocks=blocks,
        full_kv_indices=blocks.unsqueeze(-2).repeat(1, 1, count, 1),
        q_num_blocks=one_each,
        q_indices=from_diagonal,
        full_q_num_blocks=count - 1 - blocks,
        full_q_indices=(from_diagonal + 1) % count,
        BLOCK_SIZE=(_FLEX_BLOCK, _FLEX_BLOCK),
        mask_mod=_is_not_later,
    )


def _is_not_later(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
    return key <= query
