"""One Mamba2 block, with the parameters and defaults of mamba-ssm's."""

import math
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sweep.backends.mamba import CONV_WIDTH, STATE_SIZE
from sweep.ops import stock_mamba
from sweep.ops.scan import CHUNK, selective_scan

NORM_EPS = 1e-5
STEP_RANGE = (0.001, 0.1)
RATE_RANGE = (1.0, 16.0)

# The intermediate values of one piece: enough to hide a GPU's launches, and to suit a CPU's cache.
GPU_PIECE_ELEMENTS = 1 << 28
CPU_PIECE_ELEMENTS = 1 << 21


class MambaBlock(nn.Module):
    """A causal map of `[B, L, C]`."""

    def __init__(self, hidden_dim: int, headdim: int, expand: int) -> None:
        super().__init__()
        self.inner_dim = expand * hidden_dim
        self.headdim = headdim
        self.heads = self.inner_dim // headdim
        conv_dim = self.inner_dim + 2 * STATE_SIZE
        self.in_proj = nn.Linear(hidden_dim, self.inner_dim + conv_dim + self.heads, bias=False)
        self.conv1d = nn.Conv1d(conv_dim, conv_dim, CONV_WIDTH, groups=conv_dim)
        steps = torch.empty(self.heads).uniform_(*map(math.log, STEP_RANGE)).exp()
        self.dt_bias = nn.Parameter(steps.expm1().log())
        self.A_log = nn.Parameter(torch.empty(self.heads).uniform_(*RATE_RANGE).log())
        self.D = nn.Parameter(torch.ones(self.heads))
        self.norm = nn.RMSNorm(self.inner_dim, eps=NORM_EPS)
        self.out_proj = nn.Linear(self.inner_dim, hidden_dim, bias=False)

    def forward(self, x: Tensor, backend: str = "torch") -> Tensor:
        """Scan the tokens from first to last. mamba-ssm's kernels compute in the dtype of `x`."""
        if backend == "torch":
            return self._scan_in_pieces(x)
        weights = stock_mamba.Weights(
            in_proj=self.in_proj.weight,
            conv=self.conv1d.weight.squeeze(1),
            conv_bias=cast(Tensor, self.conv1d.bias),
            step_bias=self.dt_bias,
            rate=-self.A_log.float().exp(),
            skip=self.D,
            norm=self.norm.weight,
            norm_eps=NORM_EPS,
            out_proj=self.out_proj.weight,
        )
        return stock_mamba.BLOCKS[backend](x, weights)

    def _scan_in_pieces(self, x: Tensor) -> Tensor:
        """In PyTorch, with only the input and the output growing with L."""
        batch = x.shape[0]
        state = x.new_zeros(
            (batch, STATE_SIZE, self.heads, self.headdim),
            dtype=torch.promote_types(x.dtype, torch.float32),
        )
        history = x.new_zeros(batch, CONV_WIDTH - 1, x.shape[2])
        pieces = x.split(self._piece_length(x), dim=1)
        recompute = len(pieces) > 1 and torch.is_grad_enabled()
        outputs = []
        for piece in pieces:
            tokens = torch.cat([history, piece], dim=1)
            history = tokens[:, 1 - CONV_WIDTH :]
            if recompute:
                y, state = checkpoint(
                    self._scan_piece, tokens, state, use_reentrant=False, preserve_rng_state=False
                )
            else:
                y, state = self._scan_piece(tokens, state)
            outputs.append(y)
        return torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]

    def _piece_length(self, x: Tensor) -> int:
        budget = GPU_PIECE_ELEMENTS if x.is_cuda else CPU_PIECE_ELEMENTS
        scan_width = self.heads * CHUNK + self.inner_dim * STATE_SIZE // CHUNK
        width = self.in_proj.out_features + CONV_WIDTH * x.shape[2] + scan_width
        return CHUNK * max(1, budget // (x.shape[0] * width * CHUNK))

    def _scan_piece(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and the last state, for tokens that begin with the conv's history."""
        gate_weight, conv_weight, step_weight = self.in_proj.weight.split(
            [self.inner_dim, self.conv1d.in_channels, self.heads]
        )
        # The projection and the depthwise conv are one product over a window of tokens, which
        # spares several passes over the widest tensor of the block.
        window_weight = (conv_weight.unsqueeze(-1) * self.conv1d.weight).flatten(1)
        windows = tokens.unfold(1, CONV_WIDTH, 1).flatten(2).contiguous()
        convolved = F.silu(F.linear(windows, window_weight, self.conv1d.bias))
        x, b, c = convolved.split([self.inner_dim, STATE_SIZE, STATE_SIZE], dim=-1)
        x = x.unflatten(-1, (self.heads, self.headdim))

        piece = tokens[:, CONV_WIDTH - 1 :]
        step = F.softplus(F.linear(piece, step_weight).to(state.dtype) + self.dt_bias)
        log_decay = -step * self.A_log.to(state.dtype).exp()
        y, state = selective_scan(x * step.unsqueeze(-1), log_decay, b, c, state)

        y = torch.addcmul(y, x, self.D.unsqueeze(-1)).flatten(2)
        y = y * F.silu(F.linear(piece, gate_weight))
        return self.out_proj(self.norm(y.to(self.norm.weight.dtype))), state
