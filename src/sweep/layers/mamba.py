"""Mamba over tokens in raster order."""

import itertools
import math
from typing import cast

import torch
from torch import Tensor, nn

from sweep.backends.mamba import CONV_WIDTH, STATE_SIZE, TORCH
from sweep.layers.checks import check_input, check_sizes
from sweep.layers.submodules import as_built
from sweep.ops.dispatch.selection import (
    check_requested,
    choose,
    compute_dtype,
    implementation,
    needs_gradients,
)
from sweep.ops.mamba import native  # noqa: F401 (an exported graph needs its op registered)
from sweep.ops.mamba.weights import Weights, each_way

NORM_EPS = 1e-5
STEP_RANGE = (0.001, 0.1)
RATE_RANGE = (1.0, 16.0)


class Mamba(nn.Module):
    """The sum of two Mamba2 blocks, forwards and backwards. With `causal` (1D), the first."""

    def __init__(
        self,
        hidden_dim: int,
        *,
        headdim: int = 64,
        expand: int = 2,
        causal: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        check_sizes("Mamba", hidden_dim=hidden_dim, headdim=headdim, expand=expand)
        check_requested("mamba", backend)
        if expand * hidden_dim % headdim:
            raise ValueError(
                f"Mamba: headdim ({headdim}) must divide expand * hidden_dim "
                f"({expand * hidden_dim})"
            )
        self.hidden_dim = hidden_dim
        self.headdim = headdim
        self.expand = expand
        self.causal = causal
        self.backend = backend
        self.core_layer = MambaBlock(hidden_dim, headdim, expand)
        self.core_layer_rev = None if causal else MambaBlock(hidden_dim, headdim, expand)

    def forward(self, x: Tensor) -> Tensor:
        """Mix the tokens of `[B, *R, C]`."""
        check_input("Mamba", x, 1 if self.causal else None, self.core_layer.out_proj.weight)
        dtype = compute_dtype(x)
        backend = choose(
            "mamba",
            self.backend,
            x.device,
            dtype,
            x.shape[1:-1],
            batch_size=x.shape[0],
            hidden_dim=self.hidden_dim,
            mamba_headdim=self.headdim,
            expand=self.expand,
            causal=self.causal,
            backward=needs_gradients(itertools.chain([x], self.parameters())),
        )
        blocks = [block for block in (self.core_layer, self.core_layer_rev) if block is not None]
        tokens = x.flatten(1, -2)
        if all(as_built(block, MambaBlock) for block in blocks):
            weights = [block.weights() for block in blocks]
            y: Tensor = implementation("mamba", backend)(tokens, weights, dtype)
        else:
            y = each_way(lambda tokens, block: block(tokens, backend), tokens, blocks)
        return y.reshape(x.shape)

    def extra_repr(self) -> str:
        """The settings that the submodules do not show."""
        return f"headdim={self.headdim}, causal={self.causal}, backend={self.backend!r}"


class MambaBlock(nn.Module):
    """A causal map of `[B, L, C]`: one Mamba2 block, with the names and defaults of mamba-ssm's."""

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

    def forward(self, x: Tensor, backend: str = TORCH.name) -> Tensor:
        """Scan the tokens from first to last."""
        y: Tensor = implementation("mamba", backend)(x, [self.weights()], compute_dtype(x))
        return y

    def weights(self) -> Weights:
        """As the backends take them."""
        return Weights(
            in_proj=self.in_proj.weight,
            conv=self.conv1d.weight.squeeze(1),
            conv_bias=cast(Tensor, self.conv1d.bias),
            step_bias=self.dt_bias,
            log_rate=self.A_log,
            skip=self.D,
            norm=self.norm.weight,
            norm_eps=NORM_EPS,
            out_proj=self.out_proj.weight,
        )
