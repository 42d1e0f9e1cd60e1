"""Attention's backend `native_step`: one query a head against a cache, at the speed of memory.

Math: queries and keys have unit length, so a logit lies in [-1, 1] and the softmax needs no maximum
taken out. Its two sums, of exp(q . k) v and of exp(q . k), then simply add up over the keys.

Layout: one head's keys are contiguous `[tokens, D]`, and so are its values.

Work: a row is one head of keys in one sample. Its tokens are cut into as many splits as fill the
card. A program takes one split, for all the queries that share the row, on the tensor cores. A
second kernel adds up the splits and divides.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from sweep.core.units import rounded_up
from sweep.ops.attention.mask import Mask
from sweep.ops.dispatch.availability import multiprocessors

WARPS = 4
STAGES = 3
BLOCK_BYTES = 16 * 1024  # of keys, and as many of values, in each stage
RESIDENT_PROGRAMS = 2  # on each multiprocessor
# Where the rows alone overfill the card, the last wave of programs is to be a small part.
WAVES = 8
LEAST_SIDE = 16  # of a matrix product
MOST_BLOCK_TOKENS = 128
SPLITS_AT_ONCE = 32


@torch.compiler.disable
def step(q: Tensor, k: Tensor, v: Tensor, mask: Mask) -> Tensor:
    """The query sees every key."""
    batch, length, kv_heads, size = k.shape
    rows, group = batch * kv_heads, q.shape[2] // kv_heads
    if k.stride() != v.stride() or k.stride()[1::2] != (size, 1):
        k, v = (part.transpose(1, 2).contiguous().transpose(1, 2) for part in (k, v))
    channels = max(LEAST_SIDE, triton.next_power_of_2(size))
    block = min(BLOCK_BYTES // (channels * k.element_size()), MOST_BLOCK_TOKENS)
    split_tokens = rounded_up(triton.cdiv(length, _splits(rows, q.device)), block)
    splits = triton.cdiv(length, split_tokens)
    mixed = q.new_empty(rows * group, splits, size, dtype=torch.float32)
    totals = q.new_empty(rows * group, splits, dtype=torch.float32)
    out = torch.empty_like(q, memory_format=torch.contiguous_format)
    with torch.cuda.device_of(q):
        _sums[(rows * splits,)](
            q.contiguous(),
            k,
            v,
            mixed,
            totals,
            k.stride(0),
            k.stride(2),
            length,
            split_tokens,
            splits,
            KV_HEADS=kv_heads,
            GROUP=group,
            SIZE=size,
            QUERIES=max(LEAST_SIDE, triton.next_power_of_2(group)),
            CHANNELS=channels,
            BLOCK=block,
            num_warps=WARPS,
            num_stages=STAGES,
        )
        _quotient[(rows * group,)](
            mixed, totals, out, splits, SIZE=size, CHANNELS=channels, BLOCK=SPLITS_AT_ONCE
        )
    return out


def _splits(rows: int, device: torch.device) -> int:
    resident = RESIDENT_PROGRAMS * multiprocessors(device)
    return resident // rows or -(-WAVES * resident // rows)


@triton.jit(do_not_specialize=["length", "split_tokens", "splits"])
def _sums(
    q,
    keys,
    values,
    mixed,
    totals,
    sample_stride,
    head_stride,
    length,
    split_tokens,
    splits,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    QUERIES: tl.constexpr,
    CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    row, split = (tl.program_id(0) // splits).to(tl.int64), tl.program_id(0) % splits
    member, token, channel = tl.arange(0, QUERIES), tl.arange(0, BLOCK), tl.arange(0, CHANNELS)
    head = row * GROUP + member
    has_query = (member < GROUP)[:, None] & (channel < SIZE)[None, :]
    queries = tl.load(q + head[:, None] * SIZE + channel[None, :], has_query, 0.0)

    first = split.to(tl.int64) * split_tokens
    count = tl.minimum(length - first, split_tokens).to(tl.int32)
    origin = row // KV_HEADS * sample_stride + row % KV_HEADS * head_stride + first * SIZE
    keys += origin
    values += origin
    place = token[:, None] * SIZE + channel[None, :]
    summed = tl.zeros((QUERIES, CHANNELS), tl.float32)
    total = tl.zeros((QUERIES, BLOCK), tl.float32)
    for start in range(0, count, BLOCK):
        has_token = token < count - start
        present = has_token[:, None] & (channel < SIZE)[None, :]
        k = tl.load(keys + place, present, 0.0)
        v = tl.load(values + place, present, 0.0)
        logits = tl.dot(queries, tl.trans(k), input_precision="ieee")
        weights = tl.where(has_token[None, :], tl.exp(logits), 0.0)
        total += weights
        summed = tl.dot(weights.to(v.dtype), v, summed, input_precision="ieee")
        keys += BLOCK * SIZE
        values += BLOCK * SIZE

    slot = head * splits + split
    tl.store(mixed + slot[:, None] * SIZE + channel[None, :], summed, has_query)
    tl.store(totals + slot, tl.sum(total, 1), member < GROUP)


@triton.jit(do_not_specialize=["splits"])
def _quotient(
    mixed, totals, out, splits, SIZE: tl.constexpr, CHANNELS: tl.constexpr, BLOCK: tl.constexpr
):
    head, channel = tl.program_id(0).to(tl.int64), tl.arange(0, CHANNELS)
    summed = tl.zeros((BLOCK, CHANNELS), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, splits, BLOCK):
        split = start + tl.arange(0, BLOCK)
        slot = head * splits + split
        present = (split < splits)[:, None] & (channel < SIZE)[None, :]
        summed += tl.load(mixed + slot[:, None] * SIZE + channel[None, :], present, 0.0)
        total += tl.load(totals + slot, split < splits, 0.0)
    mean = tl.sum(summed, 0) / tl.sum(total, 0)
    tl.store(out + head * SIZE + channel, mean.to(out.dtype.element_ty), channel < SIZE)
