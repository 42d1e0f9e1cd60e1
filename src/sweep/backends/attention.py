"""The backends of the attention layer."""

import math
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
    busy_ms,
    elements,
    item_bytes,
    layer_estimate,
    passes,
    tokens,
)
from sweep.backends.shared.decode import DECODE_LIMITS, NO_STEP, ONLY_DECODES, step_estimate
from sweep.backends.shared.look import AMBER, PINK, RED, Look
from sweep.backends.shared.window_tiles import FLEX_TILE, SDPA_TILES, tile_shape, tiled_scores
from sweep.core.device import Card, Device
from sweep.core.point import Params, extents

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
# With a mask, `sdpa` has only its memory-efficient kernel, which also reads the mask.
MASKED_SLOWDOWN = 4
TILE_CALL_MS = 0.15


def head_size(p: Params) -> int:
    return int(p["hidden_dim"] // p["num_heads"])


def kv_heads(p: Params) -> int:
    return int(p.get("num_kv_heads") or p["num_heads"])


def weights(p: Params) -> int:
    return int(2 * p["hidden_dim"] * (p["hidden_dim"] + kv_heads(p) * head_size(p)))


def has_window(p: Params) -> bool:
    """One that hides something. A step's window is only a shorter cache."""
    return not p.get("decode") and 0 < p.get("window", 0) < max(extents(p))


def cached_tokens(p: Params) -> int:
    """Those that a step sees: the context and the new token, as far as the window reaches."""
    return int(min(p["seq_len"] + 1, p["window"] or math.inf))


def cache_bytes(p: Params) -> int:
    return int(2 * p["batch_size"] * cached_tokens(p) * kv_heads(p) * head_size(p) * item_bytes(p))


def scores(p: Params) -> float:
    """The pairs of a query and a key that it sees, in all heads."""
    heads = float(p["batch_size"] * p["num_heads"])
    if p["decode"]:
        return heads * cached_tokens(p)
    if not has_window(p):
        return heads * float(p["seq_len"]) ** 2 * (0.5 if p["causal"] else 1)
    for extent in extents(p):
        reach = min(p["window"], extent) - 1
        earlier = reach * extent - reach * (reach + 1) // 2
        heads *= extent + earlier * (1 if p["causal"] else 2)
    return heads


def _estimate(
    shares: Mapping[int, float], p: Params, work: Work, card: Card, by_calls: bool = False
) -> Estimate:
    """`by_calls`: each tile of a window is a call of its own, with a mask."""
    if p["decode"]:
        return _step_estimate(p, work, card)
    around = layer_estimate(
        p, card, _projection_flops(p, card), 200 * elements(p), 28 * elements(p)
    )
    computed, launches_ms = scores(p), 0.0
    if has_window(p):
        tile_tokens = SDPA_TILES[card.device.kind] if by_calls else FLEX_TILE
        window = (extents(p), p["window"], p["causal"])
        of_head = tiled_scores(*window, tile_shape(*window, tile_tokens))
        computed = p["batch_size"] * p["num_heads"] * float(min(of_head, p["seq_len"] ** 2))
        if by_calls:
            computed *= MASKED_SLOWDOWN if card.device.kind == "cuda" else 1
            launches_ms = TILE_CALL_MS * p["seq_len"] / tile_tokens
    core_ms = (1e3 * computed * _seconds_a_score(shares, p, card) + launches_ms) * passes(p)
    return Estimate(around.ms + core_ms, around.mem_gb)


def _step_estimate(p: Params, work: Work, card: Card) -> Estimate:
    """While a batch's cache is filled, one sample's lies beside it."""
    batch = p["batch_size"]
    held = cache_bytes(p) * (1 + (batch > 1) / batch) + 4 * weights(p)
    context_ms = busy_ms(card, _projection_flops(p, card), 60 * elements(p)) / batch
    slowdown = 1.2 if card.device.kind == "cuda" else 2
    return step_estimate(p, work, card, slowdown=slowdown, held=held, context_ms=context_ms)


def _projection_flops(p: Params, card: Card) -> float:
    off_tensor_cores = p["dtype"] == "fp32" and card.device.kind == "cuda"
    return 2 * tokens(p) * weights(p) * (FP32_SLOWDOWN if off_tensor_cores else 1)


def _seconds_a_score(shares: Mapping[int, float], p: Params, card: Card) -> float:
    size, channel_s = head_size(p), 4 / (card.tflops * 1e12)
    if card.device.capability is None:
        return channel_s * (size + CPU_SOFTMAX_CHANNELS)
    generation = card.device.capability[0]
    share = shares[generation]
    if p["dtype"] == "fp32":
        # The kernels for fp32 pad a head to a tile of 64 channels.
        size, share = max(size, 64), share / FP32_SLOWDOWN
    return max(1 / SCORES_PER_S[generation], channel_s * size / share)


def _fa4_has_kernel(p: Params, device: Device) -> bool:
    size = head_size(p)
    generation = device.capability[0] if device.capability else 9
    if generation == 9:
        return size % 8 == 0 and size <= 256
    # From 12.0 on, the tiles of a larger head do not fit the shared memory.
    return size % 8 == 0 and (size <= 128 or (size == 256 and generation < 12))


def _fa4_has_window(p: Params, device: Device) -> bool:
    """In 4.0.0b23 its other kernels refuse a window, or ignore it in the backward pass."""
    generation = device.capability[0] if device.capability else 9
    return not has_window(p) or generation == 9 or (generation < 12 and head_size(p) <= 128)


WIDE_HEADS = Limit("needs a head size of 16 or more", lambda p, _: head_size(p) >= 16)
HEADS_UP_TO_256 = Limit("takes a head size of at most 256", lambda p, _: head_size(p) <= 256)
FA4_HEADS = Limit(
    "needs a head size that is a multiple of 8, up to 128 (on Hopper up to 256; on B200 also 256)",
    _fa4_has_kernel,
)
# In 4.0.0b23, the backward kernels of most other sizes fail to compile.
FA4_TRAINED_HEADS = Limit(
    "needs a head size of 32, 64, 96, 128, 192 or 256 for its backward pass",
    lambda p, _: not p.get("backward") or head_size(p) in (32, 64, 96, 128, 192, 256),
)
FA4_WINDOW = Limit(
    "takes a window on Hopper, and on B200 up to a head size of 128", _fa4_has_window
)
WINDOW_IN_1D = Limit(
    "takes a window in 1D only", lambda p, _: not has_window(p) or p["data_dim"] == 1
)
# The batch lies along the y or z of the kernel's grid.
BATCH_FITS_GRID = Limit("takes a batch of at most 65,535", lambda p, _: p["batch_size"] < 2**16)

SDPA = Backend(
    "sdpa",
    "PyTorch's scaled_dot_product_attention",
    "sweep.ops.attention.sdpa:sdpa",
    partial(_estimate, TENSOR_SHARE, by_calls=True),
    look=Look(RED, marker="s"),
)
FLEX = Backend(
    "flex",
    "PyTorch's FlexAttention, compiled",
    "sweep.ops.attention.flex:flex",
    partial(_estimate, FLEX_TENSOR_SHARE),
    limits=(NO_STEP, WIDE_HEADS, HEADS_UP_TO_256, UP_TO_FP32, BATCH_FITS_GRID),
    chain_limits=(Limit("is taken only for a window", lambda p, _: has_window(p)),),
    gpu_only=True,
    compiles=True,
    mixer="flex",
    look=Look(AMBER, marker="v"),
)
# Both distributions install into `flash_attn`, and flash-attn brings an early `flash_attn.cute` of
# its own. So each backend names a module that only it has, and flash-attn-4 is installed last.
FA4 = Backend(
    "fa4",
    "FlashAttention-4",
    "sweep.ops.attention.flash:fa4",
    partial(_estimate, TENSOR_SHARE),
    limits=(
        WIDE_HEADS,
        FA4_HEADS,
        FA4_TRAINED_HEADS,
        WINDOW_IN_1D,
        FA4_WINDOW,
        HALF_PRECISION,
        capability_from(9),
    ),
    gpu_only=True,
    imports=("flash_attn.cute", "flash_attn.cute.flash_fwd_sm90"),
    distributions=("flash-attn-4", "nvidia-cutlass-dsl"),
    install=(
        "pip install 'flash-attn-4[cu13]>=4.0.0b23' && "
        "pip install --force-reinstall --no-deps 'flash-attn-4>=4.0.0b23'"
    ),
    compiles=True,
    mixer="fa4",
    look=Look(PINK),
)
FA2 = Backend(
    "fa2",
    "FlashAttention-2",
    "sweep.ops.attention.flash:fa2",
    partial(_estimate, TENSOR_SHARE),
    limits=(HEADS_UP_TO_256, WINDOW_IN_1D, HALF_PRECISION, BATCH_FITS_GRID, capability_from(8)),
    gpu_only=True,
    imports=("flash_attn.flash_attn_interface",),
    distributions=("flash-attn",),
    install=(
        "pip install einops ninja packaging psutil setuptools wheel && "
        "pip install --force-reinstall --no-deps --no-build-isolation --no-cache-dir "
        "'flash-attn>=2.8.3,<3'"
    ),
)
NATIVE_STEP = Backend(
    "native_step",
    "our step for decoding, with the cache split over the whole card",
    "sweep.ops.attention.step_kernel:step",
    _step_estimate,
    limits=(
        ONLY_DECODES,
        HEADS_UP_TO_256,
        Limit(
            "takes at most 32 heads of queries for one of keys",
            lambda p, _: p["num_heads"] <= 32 * kv_heads(p),
        ),
        UP_TO_FP32,
        capability_from(8),
    ),
    gpu_only=True,
    triton=True,
)

FAMILY = Family(
    "sweep.workloads.attention.bench:build",
    (SDPA, FLEX, FA4, FA2, NATIVE_STEP),
    {"auto": ("native_step", "fa4", "flex", "sdpa")},
    (*DECODE_LIMITS, CAUSAL_IN_1D),
    colour=RED,
)
