"""Mamba's backend `native_step`: one token's conv, state update and gate, in one pass.

Math, for a channel of head h, with x, b and c from the conv and its SiLU:

    step  = softplus(dt[h] + step_bias[h])
    state = exp(-exp(log_rate[h]) * step) * state + step * x * b
    y     = (state . c + skip[h] * x) * silu(gate)

Layout: the state is `[B, S, channels]` in fp32, and the new one is written beside the old. The
conv's window is `[B, taps, channels + 2 S]`, with b and c last.

Work: a program has one sample's state for a block of channels, and makes b and c for itself.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from sweep.ops.mamba.weights import Heads

WARPS = 4
TILE_VALUES = 4096


@torch.compiler.disable
def step(
    window: Tensor,
    conv: Tensor,
    conv_bias: Tensor,
    gate: Tensor,
    dt: Tensor,
    heads: Heads,
    state: Tensor,
) -> tuple[Tensor, Tensor]:
    """The gated output `[B, 1, channels]` in fp32, and the next state."""
    batch, state_size, _, headdim = state.shape
    inner, rows = gate.shape[-1], triton.next_power_of_2(state_size)
    channels = min(TILE_VALUES // rows, triton.next_power_of_2(inner))
    state = state.contiguous()
    y, after = state.new_empty(batch, 1, inner), torch.empty_like(state)
    with torch.cuda.device_of(state):
        _step[(batch * triton.cdiv(inner, channels),)](
            *(part.contiguous() for part in (window, conv, conv_bias, *heads)),
            gate,
            dt,
            state,
            after,
            y,
            *gate.stride()[::2],
            *dt.stride()[::2],
            INNER=inner,
            HEADDIM=headdim,
            STATE=state_size,
            TAPS=window.shape[1],
            ROWS=rows,
            CHANNELS=channels,
            num_warps=WARPS,
        )
    return y, after


@triton.jit
def _load(pointer, present):
    return tl.load(pointer, present, 0.0).to(tl.float32)


@triton.jit
def _convolved(window, conv, bias, channel, present, WIDTH: tl.constexpr, TAPS: tl.constexpr):
    total = _load(bias + channel, present)
    for tap in tl.static_range(TAPS):
        weight = _load(conv + channel * TAPS + tap, present)
        total += weight * _load(window + tap * WIDTH + channel, present)
    return total * tl.sigmoid(total)


@triton.jit
def _softplus(value):
    # 1 + small drops the last digits of small, which its series keeps.
    small = tl.exp(-tl.abs(value))
    rest = tl.where(small < 0.01, small * (1 - small * (0.5 - small / 3)), tl.log(1 + small))
    return tl.maximum(value, 0.0) + rest


@triton.jit
def _step(
    window,
    conv,
    conv_bias,
    step_bias,
    log_rate,
    skip,
    gate,
    dt,
    before,
    after,
    y,
    gate_sample_stride,
    gate_stride,
    dt_sample_stride,
    dt_stride,
    INNER: tl.constexpr,
    HEADDIM: tl.constexpr,
    STATE: tl.constexpr,
    TAPS: tl.constexpr,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
):
    BLOCKS: tl.constexpr = (INNER + CHANNELS - 1) // CHANNELS
    WIDTH: tl.constexpr = INNER + 2 * STATE
    sample = (tl.program_id(0) // BLOCKS).to(tl.int64)
    channel = tl.program_id(0) % BLOCKS * CHANNELS + tl.arange(0, CHANNELS)
    row = tl.arange(0, ROWS)
    has_channel, has_row = channel < INNER, row < STATE
    place = (sample * STATE + row[:, None]) * INNER + channel[None, :]
    present = has_row[:, None] & has_channel[None, :]
    state = tl.load(before + place, present, 0.0)

    window += sample * TAPS * WIDTH
    x = _convolved(window, conv, conv_bias, channel, has_channel, WIDTH, TAPS)
    b = _convolved(window, conv, conv_bias, INNER + row, has_row, WIDTH, TAPS)
    c = _convolved(window, conv, conv_bias, INNER + STATE + row, has_row, WIDTH, TAPS)
    head = channel // HEADDIM
    raw = _load(dt + sample * dt_sample_stride + head * dt_stride, has_channel)
    size = _softplus(raw + _load(step_bias + head, has_channel))
    decay = tl.exp(-tl.exp(_load(log_rate + head, has_channel)) * size)
    opening = _load(gate + sample * gate_sample_stride + channel * gate_stride, has_channel)
    skipped = _load(skip + head, has_channel) * x

    state = state * decay[None, :] + b[:, None] * (size * x)[None, :]
    tl.store(after + place, state, present)
    out = (tl.sum(state * c[:, None], 0) + skipped) * opening * tl.sigmoid(opening)
    tl.store(y + sample * INNER + channel, out, has_channel)
