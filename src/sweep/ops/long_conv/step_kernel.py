"""One output of a causal convolution, in one pass over a ring of the latest inputs.

Math, for K slots, of which `newest` holds the last token:

    y[b, c] = sum over filled slots s of history[b, s, c] * taps[(newest - s) mod K, c]

Layout: `history` is `[B, K, C]` and `taps` is `[K, C]`, both contiguous. With the channels last,
every load is aligned however far the ring has turned.

Work: a program has up to 8 samples, 256 channels and a span of slots, and sums in fp32. Those that
share taps are neighbours in the grid, so the taps come from memory once. PyTorch adds up the spans.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from sweep.core.units import rounded_up

WARPS = 4
MOST_SAMPLES, MOST_CHANNELS = 8, 256
ONE_LOAD = 32 * WARPS * 8  # values, at 16 bytes for each thread
LEAST_LOADS = 4  # that a thread has in flight
PROGRAMS = 4096  # several waves on any card
LEAST_SPAN = 64  # slots, so that the spans' sums are small beside the history


@torch.compiler.disable
def last_output(history: Tensor, taps: Tensor, length: int) -> Tensor:
    """`[B, C]` in fp32, at the last of `length` tokens."""
    batch, slots, channels = history.shape
    filled = min(length, slots)
    samples = min(triton.next_power_of_2(batch), MOST_SAMPLES)
    width = min(triton.next_power_of_2(channels), MOST_CHANNELS)
    rows = ONE_LOAD // width * max(1, LEAST_LOADS // samples)
    tiles = triton.cdiv(batch, samples) * triton.cdiv(channels, width)
    span = rounded_up(max(LEAST_SPAN, triton.cdiv(filled * tiles, PROGRAMS)), rows)
    sums = history.new_empty((triton.cdiv(filled, span), batch, channels), dtype=torch.float32)
    with torch.cuda.device_of(history):
        _span_sums[(tiles, len(sums))](
            history.contiguous(),
            taps.contiguous(),
            sums,
            batch,
            slots,
            filled,
            (length - 1) % slots,
            span,
            CHANNELS=channels,
            SAMPLES=samples,
            ROWS=rows,
            WIDTH=width,
            num_warps=WARPS,
        )
    return sums.sum(0)


# These change from step to step, and must not compile anew.
@triton.jit(do_not_specialize=["slots", "filled", "newest", "span"])
def _span_sums(
    history,
    taps,
    sums,
    batch,
    slots,
    filled,
    newest,
    span,
    CHANNELS: tl.constexpr,
    SAMPLES: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
):
    groups = tl.cdiv(batch, SAMPLES)
    sample = tl.program_id(0) % groups * SAMPLES + tl.arange(0, SAMPLES)[:, None, None]
    channel = tl.program_id(0) // groups * WIDTH + tl.arange(0, WIDTH)[None, None, :]
    inside = (sample < batch) & (channel < CHANNELS)
    start = tl.program_id(1) * span
    stop = tl.minimum(start + span, filled)
    own = history + sample.to(tl.int64) * slots * CHANNELS + channel
    total = tl.zeros((SAMPLES, ROWS, WIDTH), tl.float32)
    for first in range(start, stop, ROWS):
        slot = first + tl.arange(0, ROWS)[None, :, None]
        lag = tl.where(slot > newest, newest - slot + slots, newest - slot)
        live = slot < stop
        x = tl.load(own + slot.to(tl.int64) * CHANNELS, live & inside, 0.0)
        h = tl.load(taps + lag.to(tl.int64) * CHANNELS + channel, live & (channel < CHANNELS), 0.0)
        total += x.to(tl.float32) * h.to(tl.float32)
    place = (tl.program_id(1).to(tl.int64) * batch + sample) * CHANNELS + channel
    tl.store(sums + place, tl.sum(total, 1, keep_dims=True), inside)
