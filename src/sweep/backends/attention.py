"""The backends of the attention layer."""

from sweep.backends.backend import (
    CAUSAL_IN_1D,
    HALF_PRECISION,
    Backend,
    Family,
    Limit,
    capability_from,
)

WIDE_HEADS = Limit(
    "needs a head size of 16 or more", lambda p, _: p["hidden_dim"] // p["num_heads"] >= 16
)

SDPA = Backend("sdpa", "PyTorch's scaled_dot_product_attention")
FLEX = Backend(
    "flex", "PyTorch's FlexAttention, compiled", limits=(WIDE_HEADS,), gpu_only=True, compiles=True
)
FA4 = Backend(
    "fa4",
    "FlashAttention-4",
    limits=(WIDE_HEADS, HALF_PRECISION, capability_from(9)),
    gpu_only=True,
    imports=("flash_attn.cute",),
    distributions=("flash-attn-4", "nvidia-cutlass-dsl"),
    install="pip install --pre flash-attn-4",
    compiles=True,
)

ATTENTION = Family((SDPA, FLEX, FA4), {"auto": ("fa4", "sdpa")}, (CAUSAL_IN_1D,))
