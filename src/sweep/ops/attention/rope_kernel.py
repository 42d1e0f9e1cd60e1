"""The rotary embedding and the L2 norm in one pass over queries and keys, and their gradient.

Math, for one head x with its token's rotation R, and n = max(|x|, epsilon):

    forward    y = R x / n
    backward   dx = (g - u (u . g)) / n,  with g = R' dy and u = x / n
               (without the second term where n is epsilon)

Layout: heads are `[tokens, H, D]`, with any stride between tokens; results are contiguous. A head
is a row of pairs. Pair j has the channels `j + (j // HALF) * HALF` and HALF further on. Without a
rotation any pairing will do, so it is that of one block.

Work: a program has a tile of tokens by pairs, 16 bytes of each half for a thread. It computes the
tile's sines and cosines once, and then goes through the heads. Angles are counted in turns in fp64
until the whole turns are dropped. All else is fp32.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

WARPS = 4
TILE_BYTES = 32 * WARPS * 16


def launch(
    heads: Tensor,
    upstream: Tensor | None,
    rates: Tensor | None,
    extents: Sequence[int],
    epsilon: float,
    start: int = 0,
) -> Tensor:
    """The result for `heads`, or with a contiguous `upstream` their gradient.

    `rates` are those of one block, in radians a token and in fp64. None means no rotation.
    """
    tokens, count, size = heads.shape
    out = torch.empty_like(heads, memory_format=torch.contiguous_format)
    pairs = triton.next_power_of_2(triton.cdiv(size, 2))
    tile = max(1, TILE_BYTES // (pairs * heads.element_size()))
    _unit_heads[(triton.cdiv(tokens, tile),)](
        heads,
        upstream,
        out,
        rates,
        tokens,
        start,
        heads.stride(0),
        *(*extents, 1, 1)[:3],
        epsilon,
        HEADS=count,
        SIZE=size,
        HALF=triton.cdiv(size, 2) if rates is None else len(rates),
        PAIRS=pairs,
        TILE=tile,
        num_warps=WARPS,
    )
    return out


_TURN = tl.constexpr(math.tau)


@triton.jit
def _cos_and_sin(token, start, pair, rates, extent0, extent1, extent2, HALF: tl.constexpr):
    axis = pair // HALF
    position0 = token // extent2 // extent1 % extent0 + start
    position1 = token // extent2 % extent1
    position = tl.where(axis == 0, position0, tl.where(axis == 1, position1, token % extent2))
    per_radian = tl.full((), 1 / _TURN, tl.float64)
    turns = position.to(tl.float64) * (tl.load(rates + pair % HALF) * per_radian)
    # The series of half the angle, up to a quarter turn. tl.sin would bring its own reduction,
    # with a table in local memory, for several times the instructions.
    half = (turns - tl.floor(turns + 0.5)).to(tl.float32) * (_TURN / 2)
    square = half * half
    cos, sin = 1.0, 1.0
    for n in tl.static_range(12, 0, -2):
        cos = 1 - cos * square * (1 / (n * (n - 1)))
        sin = 1 - sin * square * (1 / (n * (n + 1)))
    sin *= half
    return (cos - sin) * (cos + sin), 2 * sin * cos


@triton.jit(do_not_specialize=["tokens", "start"])
def _unit_heads(
    heads,
    upstream,
    out,
    rates,
    tokens,
    start,
    token_stride,
    extent0,
    extent1,
    extent2,
    epsilon,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    HALF: tl.constexpr,
    PAIRS: tl.constexpr,
    TILE: tl.constexpr,
):
    token = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)[:, None]
    pair = tl.arange(0, PAIRS)[None, :]
    channel = pair + pair // HALF * HALF
    has_low = (token < tokens) & (channel < SIZE)
    has_high = (token < tokens) & (channel + HALF < SIZE)
    if rates is not None:
        narrow = token.to(tokens.dtype)  # 32 bits where they suffice, for the divisions
        cos, sin = _cos_and_sin(narrow, start, pair, rates, extent0, extent1, extent2, HALF)

    for head in range(HEADS):
        source = heads + token * token_stride + head * SIZE + channel
        target = (token * HEADS + head) * SIZE + channel
        low = tl.load(source, has_low, 0.0).to(tl.float32)
        high = tl.load(source + HALF, has_high, 0.0).to(tl.float32)
        norm = tl.sqrt(tl.sum(low * low + high * high, 1, keep_dims=True))
        scale = 1 / tl.maximum(norm, epsilon, propagate_nan=tl.PropagateNan.ALL)
        low, high = low * scale, high * scale
        if upstream is not None:
            d_low = tl.load(upstream + target, has_low, 0.0).to(tl.float32)
            d_high = tl.load(upstream + target + HALF, has_high, 0.0).to(tl.float32)
            if rates is not None:
                d_low, d_high = d_low * cos + d_high * sin, d_high * cos - d_low * sin
            along = tl.sum(low * d_low + high * d_high, 1, keep_dims=True)
            along = tl.where(norm < epsilon, 0.0, along)
            low, high = (d_low - low * along) * scale, (d_high - high * along) * scale
        elif rates is not None:
            low, high = low * cos - high * sin, high * cos + low * sin
        tl.store(out + target, low.to(out.dtype.element_ty), has_low)
        tl.store(out + target + HALF, high.to(out.dtype.element_ty), has_high)
