"""The backends of the attention layer."""

from sweep.backends.backend import (
    CAUSAL_IN_1D,
    HALF_PRECISION,
    Backend,
    Family,
    Limit,
    capability_from,
)
from sweep.backends.fftconv import UP_TO_FP32
from sweep.core.device import Device
from sweep.core.point import Params


def _head_size(p: Params) -> int:
    return int(p["hidden_dim"] // p["num_heads"])


def _fa4_has_kernel(p: Params, device: Device) -> bool:
    size = _head_size(p)
    generation = device.capability[0] if device.capability else 9
    if generation == 9:
        return size % 8 == 0 and size <= 256
    # From 12.0 on, the tiles of a larger head do not fit the shared memory.
    return size % 8 == 0 and (size <= 128 or (size == 256 and generation < 12))


WIDE_HEADS = Limit("needs a head size of 16 or more", lambda p, _: _head_size(p) >= 16)
HEADS_UP_TO_256 = Limit("takes a head size of at most 256", lambda p, _: _head_size(p) <= 256)
FA4_HEADS = Limit(
    "needs a head size that is a multiple of 8, up to 128 (on Hopper up to 256; on B200 also 256)",
    _fa4_has_kernel,
)
# In 4.0.0b23, the backward kernels of most other sizes fail to compile.
FA4_TRAINED_HEADS = Limit(
    "needs a head size of 32, 64, 96, 128, 192 or 256 for its backward pass",
    lambda p, _: not p.get("backward") or _head_size(p) in (32, 64, 96, 128, 192, 256),
)
# The batch lies along the y or z of the kernel's grid.
BATCH_FITS_GRID = Limit("takes a batch of at most 65,535", lambda p, _: p["batch_size"] < 2**16)

SDPA = Backend("sdpa", "PyTorch's scaled_dot_product_attention")
FLEX = Backend(
    "flex",
    "PyTorch's FlexAttention, compiled",
    limits=(WIDE_HEADS, HEADS_UP_TO_256, UP_TO_FP32, BATCH_FITS_GRID),
    gpu_only=True,
    compiles=True,
)
# Both distributions install into `flash_attn`, and flash-attn brings an early `flash_attn.cute` of
# its own. So each backend names a module that only it has, and flash-attn-4 is installed last.
FA4 = Backend(
    "fa4",
    "FlashAttention-4",
    limits=(WIDE_HEADS, FA4_HEADS, FA4_TRAINED_HEADS, HALF_PRECISION, capability_from(9)),
    gpu_only=True,
    imports=("flash_attn.cute", "flash_attn.cute.flash_fwd_sm90"),
    distributions=("flash-attn-4", "nvidia-cutlass-dsl"),
    install=(
        "pip install 'flash-attn-4[cu13]>=4.0.0b23' && "
        "pip install --force-reinstall --no-deps 'flash-attn-4>=4.0.0b23'"
    ),
    compiles=True,
)
FA2 = Backend(
    "fa2",
    "FlashAttention-2",
    limits=(HEADS_UP_TO_256, HALF_PRECISION, BATCH_FITS_GRID, capability_from(8)),
    gpu_only=True,
    imports=("flash_attn.flash_attn_interface",),
    distributions=("flash-attn",),
    install=(
        "pip install einops ninja packaging psutil setuptools wheel && "
        "pip install --force-reinstall --no-deps --no-build-isolation --no-cache-dir "
        "'flash-attn>=2.8.3,<3'"
    ),
)

FAMILY = Family((SDPA, FLEX, FA4, FA2), {"auto": ("fa4", "sdpa")}, (CAUSAL_IN_1D,))
