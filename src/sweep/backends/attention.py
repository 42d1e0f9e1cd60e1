"""The backends of the attention layer."""

from sweep.backends.backend import (
    CAUSAL_IN_1D,
    HALF_PRECISION,
    Backend,
    Family,
    Limit,
    capability_from,
)
from sweep.core.device import Device
from sweep.core.point import Params

WIDE_HEADS = Limit(
    "needs a head size of 16 or more", lambda p, _: p["hidden_dim"] // p["num_heads"] >= 16
)


def _fa4_has_kernel(p: Params, device: Device) -> bool:
    size = int(p["hidden_dim"] // p["num_heads"])
    on_hopper = device.capability is None or device.capability[0] == 9
    return size % 8 == 0 and (size <= 128 or size == 256 or (on_hopper and size < 256))


FA4_HEADS = Limit(
    "needs a head size of 256, or a multiple of 8 up to 128 (on Hopper, 256)", _fa4_has_kernel
)

SDPA = Backend("sdpa", "PyTorch's scaled_dot_product_attention")
FLEX = Backend(
    "flex", "PyTorch's FlexAttention, compiled", limits=(WIDE_HEADS,), gpu_only=True, compiles=True
)
FA4 = Backend(
    "fa4",
    "FlashAttention-4",
    limits=(WIDE_HEADS, FA4_HEADS, HALF_PRECISION, capability_from(9)),
    gpu_only=True,
    imports=("flash_attn.cute",),
    distributions=("flash-attn-4", "nvidia-cutlass-dsl"),
    install="pip install --pre flash-attn-4",
    compiles=True,
)

FAMILY = Family((SDPA, FLEX, FA4), {"auto": ("fa4", "sdpa")}, (CAUSAL_IN_1D,))
