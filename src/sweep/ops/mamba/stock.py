"""A Mamba2 block on mamba-ssm's fused function, for a whole sequence or piece by piece.

That function takes and returns the scan's state, but not the conv's. So a piece begins with the
last tokens of the piece before it, and their steps are set to zero. They then feed the conv, but
neither decay the state nor add to it, and their outputs are dropped.
"""

from collections.abc import Sequence
from importlib import import_module

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from sweep.backends.mamba import OVERLAP, STOCK_CHUNK, piece_length
from sweep.ops.mamba.weights import Weights, each_way

# With rows of any other length cuBLAS and Triton give up their wide loads, and mamba-ssm copies
# the conv's input.
_ROW_MULTIPLE = 16
# Its softplus and that function's slope are 0 in fp32, and fp16 can hold it.
_NO_STEP = -1e4


def whole(x: Tensor, blocks: Sequence[Weights], dtype: torch.dtype) -> Tensor:
    """The backend `mamba_ssm`."""
    return each_way(_whole, x.to(dtype), blocks)


def segmented(x: Tensor, blocks: Sequence[Weights], dtype: torch.dtype) -> Tensor:
    """The backend `segmented`."""
    return each_way(_segmented, x.to(dtype), blocks)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _whole(x: Tensor, weights: Weights) -> Tensor:
    """The block's output for `[B, L, C]`, computed in the dtype of `x`."""
    return _scan(x, _for_input(weights, x), None)[0]


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _segmented(x: Tensor, weights: Weights) -> Tensor:
    """The same, at any length. With several pieces, the backward pass recomputes each."""
    weights = _for_input(weights, x)
    inner = len(weights.norm)
    headdim = inner // len(weights.skip)
    pieces = x.split(piece_length(len(x), inner, headdim, weights.state_size), dim=1)
    if len(pieces) == 1:
        return _scan(x, weights, None)[0]
    outputs, state = [], None
    for before, piece in zip((None, *pieces), pieces, strict=False):
        if torch.is_grad_enabled():
            y, state = checkpoint(
                _resume,
                before,
                piece,
                weights,
                state,
                use_reentrant=False,
                preserve_rng_state=False,
            )
        else:
            y, state = _resume(before, piece, weights, state)
        outputs.append(y)
    return torch.cat(outputs, dim=1)


def _for_input(weights: Weights, x: Tensor) -> Weights:
    """The projections in the dtype of `x`, the first padded with outputs that are not used."""
    in_proj = weights.in_proj.to(x.dtype)
    if missing := -len(in_proj) % _ROW_MULTIPLE:
        in_proj = F.pad(in_proj, (0, 0, 0, missing))
    return weights._replace(in_proj=in_proj, out_proj=weights.out_proj.to(x.dtype))


def _resume(
    before: Tensor | None, piece: Tensor, weights: Weights, state: Tensor | None
) -> tuple[Tensor, Tensor]:
    """A piece's output and last state, given the piece before it and that one's last state."""
    if before is None:
        return _scan(piece, weights, None)
    y, state = _scan(torch.cat([before[:, -OVERLAP:], piece], dim=1), weights, state)
    return y[:, OVERLAP:], state


def _scan(x: Tensor, weights: Weights, state: Tensor | None) -> tuple[Tensor, Tensor]:
    """With a `state`, `x` begins with the overlap: tokens that the state has already seen."""
    inner, heads = len(weights.norm), len(weights.skip)
    projected = F.linear(x, weights.in_proj)[..., : inner + len(weights.conv) + heads]
    if state is not None:
        # Autograd need not know, since the gradient there is 0. It would copy all of it.
        projected.detach()[:, :OVERLAP, -heads:].fill_(_NO_STEP)
    fused = import_module("mamba_ssm.ops.triton.ssd_combined").mamba_split_conv1d_scan_combined
    y, last_state = fused(
        projected,
        weights.conv,
        weights.conv_bias,
        weights.step_bias,
        weights.heads.rate(torch.float32),
        weights.skip,
        chunk_size=STOCK_CHUNK,
        initial_states=state,
        return_final_states=True,
        activation="silu",
        rmsnorm_weight=weights.norm,
        rmsnorm_eps=weights.norm_eps,
        outproj_weight=weights.out_proj,
        headdim=inner // heads,
        norm_before_gate=False,
    )
    return y, last_state
