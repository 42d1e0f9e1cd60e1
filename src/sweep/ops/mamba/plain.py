"""Mamba's backend `torch`: piece by piece, so that only the input and the output grow with L."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from sweep.ops.mamba.scan import CHUNK, selective_scan
from sweep.ops.mamba.weights import Weights, each_way

# The intermediate values of one piece: enough to hide a GPU's launches, and to suit a CPU's cache.
GPU_PIECE_ELEMENTS = 1 << 28
CPU_PIECE_ELEMENTS = 1 << 21


def in_pieces(x: Tensor, blocks: Sequence[Weights], dtype: torch.dtype) -> Tensor:
    """Autocast, not `dtype`, decides the precision of each step."""
    return each_way(_block, x, blocks)


def _block(x: Tensor, w: Weights) -> Tensor:
    batch, heads, reach = x.shape[0], len(w.skip), w.conv.shape[1] - 1
    state = x.new_zeros(
        (batch, w.state_size, heads, len(w.norm) // heads),
        dtype=torch.promote_types(x.dtype, torch.float32),
    )
    history = x.new_zeros(batch, reach, x.shape[2])
    pieces = x.split(_piece_length(x, w), dim=1)
    recompute = len(pieces) > 1 and torch.is_grad_enabled()
    outputs = []
    for piece in pieces:
        tokens = torch.cat([history, piece], dim=1)
        history = tokens[:, -reach:]
        if recompute:
            y, state = checkpoint(
                _scan_piece, tokens, state, w, use_reentrant=False, preserve_rng_state=False
            )
        else:
            y, state = _scan_piece(tokens, state, w)
        outputs.append(y)
    return torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]


def _piece_length(x: Tensor, w: Weights) -> int:
    budget = GPU_PIECE_ELEMENTS if x.is_cuda else CPU_PIECE_ELEMENTS
    scan_width = len(w.skip) * CHUNK + len(w.norm) * w.state_size // CHUNK
    width = len(w.in_proj) + w.conv.shape[1] * x.shape[2] + scan_width
    return CHUNK * max(1, budget // (x.shape[0] * width * CHUNK))


def _scan_piece(tokens: Tensor, state: Tensor, w: Weights) -> tuple[Tensor, Tensor]:
    """The outputs and the last state, for tokens that begin with the conv's history."""
    inner, heads, taps = len(w.norm), len(w.skip), w.conv.shape[1]
    gate_weight, conv_weight, step_weight = w.in_proj.split([inner, len(w.conv), heads])
    # The projection and the depthwise conv are one product over a window of tokens, which
    # spares several passes over the widest tensor of the block.
    window_weight = (conv_weight.unsqueeze(-1) * w.conv.unsqueeze(1)).flatten(1)
    windows = tokens.unfold(1, taps, 1).flatten(2).contiguous()
    convolved = F.silu(F.linear(windows, window_weight, w.conv_bias))
    x, b, c = convolved.split([inner, w.state_size, w.state_size], dim=-1)
    x = x.unflatten(-1, (heads, -1))

    piece = tokens[:, taps - 1 :]
    step = F.softplus(F.linear(piece, step_weight).to(state.dtype) + w.step_bias)
    y, state = selective_scan(x * step.unsqueeze(-1), step * w.rate(state.dtype), b, c, state)

    y = torch.addcmul(y, x, w.skip.unsqueeze(-1)).flatten(2)
    y = y * F.silu(F.linear(piece, gate_weight))
    return F.linear(F.rms_norm(y.to(w.norm.dtype), (inner,), w.norm, w.norm_eps), w.out_proj), state
