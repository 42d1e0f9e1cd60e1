"""The backends of the attention layer."""

from collections.abc import Mapping
from functools import partial

from sweep.backends.shared.backend import (
    CAUSAL_IN_1D,
    HALF_PRECISION,
    UP_TO_FP32,
    Backend,
    Family,
    Limit,
    capability_from,
)
from sweep.backends.shared.costs import (
    Estimate,
    Work,
    elements,
    layer_estimate,
    passes,
    projection_flops,
    tokens,
)
from sweep.core.device import Card, Device
from sweep.core.point import Params

# A flash kernel overlaps its products with its softmax, so the slower of the two sets its time.
# Small heads wait for the exponentials, whose rate hardly grew from Hopper to Blackwell. By compute
# capability: 9 is from an H200, 10 from NVIDIA's GB200 results, and 8 is 9 scaled by SMs and clock.
SCORES_PER_S = {8: 0.9e12, 9: 1.56e12, 10: 2.1e12}
# The share of the card's nominal rate that the products reach, from the same sources.
TENSOR_SHARE = {8: 0.6, 9: 0.6, 10: 0.6}
FLEX_TENSOR_SHARE = {8: 0.48, 9: 0.48, 10: 0.12}
FP32_SLOWDOWN = 8
# On a CPU the two take turns, and a score's softmax costs as much as this many channels.
CPU_SOFTMAX_CHANNELS = 128


def scores(p: Params) -> float:
    return tokens(p) * float(p["seq_len"] * p["num_heads"]) * (0.5 if p["causal"] else 1)


def _estimate(shares: Mapping[int, float], p: Params, _: Work, card: Card) -> Estimate:
    off_tensor_cores = p["dtype"] == "fp32" and card.device.kind == "cuda"
    flops = projection_flops(p) * (FP32_SLOWDOWN if off_tensor_cores else 1)
    around = layer_estimate(p, card, flops, 200 * elements(p), 28 * elements(p))
    core_ms = 1e3 * scores(p) * _seconds_a_score(shares, p, card) * passes(p)
    return Estimate(around.ms + core_ms, around.mem_gb)


def _seconds_a_score(shares: Mapping[int, float], p: Params, card: Card) -> float:
    head_size, channel_s = _head_size(p), 4 / (card.tflops * 1e12)
    if card.device.capability is None:
        return channel_s * (head_size + CPU_SOFTMAX_CHANNELS)
    generation = card.device.capability[0]
    share = shares[generation]
    if p["dtype"] == "fp32":
        # The kernels for fp32 pad a head to a tile of 64 channels.
        head_size, share = max(head_size, 64), share / FP32_SLOWDOWN
    return max(1 / SCORES_PER_S[generation], channel_s * head_size / share)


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

SDPA = Backend(
    "sdpa",
    "PyTorch's scaled_dot_product_attention",
    "sweep.ops.attention.cores:sdpa",
    partial(_estimate, TENSOR_SHARE),
)
FLEX = Backend(
    "flex",
    "PyTorch's FlexAttention, compiled",
    "sweep.ops.attention.cores:flex",
    partial(_estimate, FLEX_TENSOR_SHARE),
    limits=(WIDE_HEADS, HEADS_UP_TO_256, UP_TO_FP32, BATCH_FITS_GRID),
    gpu_only=True,
    compiles=True,
    mixer="flex",
)
# Both distributions install into `flash_attn`, and flash-attn brings an early `flash_attn.cute` of
# its own. So each backend names a module that only it has, and flash-attn-4 is installed last.
FA4 = Backend(
    "fa4",
    "FlashAttention-4",
    "sweep.ops.attention.cores:fa4",
    partial(_estimate, TENSOR_SHARE),
    limits=(WIDE_HEADS, FA4_HEADS, FA4_TRAINED_HEADS, HALF_PRECISION, capability_from(9)),
    gpu_only=True,
    imports=("flash_attn.cute", "flash_attn.cute.flash_fwd_sm90"),
    distributions=("flash-attn-4", "nvidia-cutlass-dsl"),
    install=(
        "pip install 'flash-attn-4[cu13]>=4.0.0b23' && "
        "pip install --force-reinstall --no-deps 'flash-attn-4>=4.0.0b23'"
    ),
    compiles=True,
    mixer="fa4",
)
FA2 = Backend(
    "fa2",
    "FlashAttention-2",
    "sweep.ops.attention.cores:fa2",
    partial(_estimate, TENSOR_SHARE),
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

FAMILY = Family(
    "sweep.workloads.attention.bench:AttentionBench",
    (SDPA, FLEX, FA4, FA2),
    {"auto": ("fa4", "sdpa")},
    (CAUSAL_IN_1D,),
)
