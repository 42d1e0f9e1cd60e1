"""Mamba's backend `torch`: piece by piece, so that only the input and the output grow with L."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from sweep.ops.mamba.scan import CHUNK, selective_scan
from sweep.ops.mamba.weights import Heads, Weights, each_way

# The intermediate values of one piece: enough to hide a GPU's launches, and to suit a CPU's cache.
GPU_PIECE_ELEMENTS = 1 << 28
CPU_PIECE_ELEMENTS = 1 << 21


def in_pieces(x: Tensor, blocks: Sequence[Weights], dtype: torch.dtype) -> Tensor:
    """Autocast, not `dtype`, decides the precision of each step."""
    return each_way(_block, x, blocks)


def gated_scan(
    convolved: Tensor, gate: Tensor, dt: Tensor, heads: Heads, state: Tensor | None
) -> tuple[Tensor, Tensor]:
    """All between a block's conv and its norm, and the last state. No `state` stands for zeros."""
    inner, count = gate.shape[-1], dt.shape[-1]
    state_size = (convolved.shape[-1] - inner) // 2
    if state is None:
        state = _first_state(gate, state_size, count, inner)
    length = _piece_length(gate, state, convolved.shape[-1] + inner)
    pieces = list(zip(*(part.split(length, dim=1) for part in (convolved, gate, dt)), strict=True))
    outputs = []
    for piece in pieces:
        y, state = _run(_gated_piece, len(pieces), *piece, heads, state)
        outputs.append(y)
    return _joined(outputs), state


def _block(x: Tensor, w: Weights) -> Tensor:
    taps = w.conv.shape[1]
    state = _first_state(x, w.state_size, len(w.skip), len(w.norm))
    history = x.new_zeros(x.shape[0], taps - 1, x.shape[2])
    pieces = x.split(_piece_length(x, state, len(w.in_proj) + taps * x.shape[2]), dim=1)
    outputs = []
    for piece in pieces:
        tokens = torch.cat([history, piece], dim=1)
        history = tokens[:, 1 - taps :]
        y, state = _run(_scan_piece, len(pieces), tokens, state, w)
        outputs.append(y)
    return _joined(outputs)


def _first_state(x: Tensor, state_size: int, heads: int, inner: int) -> Tensor:
    shape = (x.shape[0], state_size, heads, inner // heads)
    return x.new_zeros(shape, dtype=torch.promote_types(x.dtype, torch.float32))


def _piece_length(x: Tensor, state: Tensor, channels: int) -> int:
    """For tokens that each have so many `channels` beside the scan's own values."""
    budget = CPU_PIECE_ELEMENTS if x.is_cpu else GPU_PIECE_ELEMENTS
    batch, state_size, heads, headdim = state.shape
    width = channels + heads * CHUNK + heads * headdim * state_size // CHUNK
    return CHUNK * max(1, budget // (batch * width * CHUNK))


def _run(scan: Callable[..., Any], pieces: int, *arguments: Any) -> tuple[Tensor, Tensor]:
    """Where there are several pieces, the backward pass computes each again."""
    if pieces > 1 and torch.is_grad_enabled():
        y, state = checkpoint(scan, *arguments, use_reentrant=False, preserve_rng_state=False)
    else:
        y, state = scan(*arguments)
    return y, state


def _joined(outputs: list[Tensor]) -> Tensor:
    return torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]


def _scan_piece(tokens: Tensor, state: Tensor, w: Weights) -> tuple[Tensor, Tensor]:
    """The outputs and the last state, for tokens that begin with the conv's history."""
    inner, heads, taps = len(w.norm), len(w.skip), w.conv.shape[1]
    gate_weight, conv_weight, step_weight = w.in_proj.split([inner, len(w.conv), heads])
    # The projection and the depthwise conv are one product over a window of tokens, which
    # spares several passes over the widest tensor of the block.
    window_weight = (conv_weight.unsqueeze(-1) * w.conv.unsqueeze(1)).flatten(1)
    windows = tokens.unfold(1, taps, 1).flatten(2).contiguous()
    convolved = F.silu(F.linear(windows, window_weight, w.conv_bias))
    gate, dt = (F.linear(tokens[:, taps - 1 :], part) for part in (gate_weight, step_weight))
    y, state = _gated_piece(convolved, gate, dt, w.heads, state)
    return F.linear(F.rms_norm(y.to(w.norm.dtype), (inner,), w.norm, w.norm_eps), w.out_proj), state


def _gated_piece(
    convolved: Tensor, gate: Tensor, dt: Tensor, heads: Heads, state: Tensor
) -> tuple[Tensor, Tensor]:
    x, b, c = convolved.split([gate.shape[-1], state.shape[1], state.shape[1]], dim=-1)
    x = x.unflatten(-1, state.shape[2:])
    step = F.softplus(dt.to(state.dtype) + heads.step_bias)
    y, state = selective_scan(x * step.unsqueeze(-1), step * heads.rate(state.dtype), b, c, state)
    return torch.addcmul(y, x, heads.skip.unsqueeze(-1)).flatten(2) * F.silu(gate), state
