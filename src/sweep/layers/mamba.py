"""Mamba over tokens in raster order."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sweep.backends.mamba import EXPAND, STATE_SIZE, Sizes
from sweep.layers.checks import check_call, check_prefill, check_room, check_sizes, check_step
from sweep.layers.mamba_block import Carry, MambaBlock
from sweep.layers.submodules import as_built, parts
from sweep.ops.dispatch.selection import check_requested, choose, compute_dtype
from sweep.ops.mamba import native  # noqa: F401 (an exported graph needs its op registered)
from sweep.ops.mamba.weights import each_way

# The projected values of a piece of context, which bound the memory that reading it takes.
CONTEXT_PIECE_ELEMENTS = 1 << 26


class MambaState(NamedTuple):
    """What Mamba keeps between tokens."""

    conv: Tensor  # [B, 3, channels]: the conv's latest inputs
    scan: Tensor  # [B, state_size, heads, headdim], in fp32 or wider
    length: int
    max_length: int


class Mamba(nn.Module):
    """The sum of two Mamba2 blocks, forwards and backwards. With `causal` (1D), the first."""

    def __init__(
        self,
        hidden_dim: int,
        *,
        headdim: int = 64,
        expand: int = EXPAND,
        state_size: int = STATE_SIZE,
        causal: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        check_sizes(
            "Mamba", hidden_dim=hidden_dim, headdim=headdim, expand=expand, state_size=state_size
        )
        check_requested("mamba", backend)
        if expand * hidden_dim % headdim:
            raise ValueError(
                f"Mamba: headdim ({headdim}) must divide expand * hidden_dim "
                f"({expand * hidden_dim})"
            )
        self.hidden_dim = hidden_dim
        self.headdim = headdim
        self.expand = expand
        self.state_size = state_size
        self.causal = causal
        sizes = (hidden_dim, headdim, expand, state_size)
        self.core_layer = MambaBlock(*sizes)
        self.core_layer_rev = None if causal else MambaBlock(*sizes)
        self.backend = backend

    @property
    def backend(self) -> str:
        """The blocks have it too, since one that is wrapped or hooked gets only its tokens."""
        return self._backend

    @backend.setter
    def backend(self, name: str) -> None:
        self._backend = name
        for module in self.modules():
            if isinstance(module, MambaBlock):
                module.backend = name

    def forward(self, x: Tensor) -> Tensor:
        """Mix the tokens of `[B, *R, C]`."""
        own = parts(self)
        blocks = [own["core_layer"]] if self.causal else [own["core_layer"], own["core_layer_rev"]]
        found = [block.weights() if as_built(block, MambaBlock) else None for block in blocks]
        weights = [one for one in found if one is not None]
        data_dim = 1 if self.causal else None
        check_call("Mamba", x, data_dim, self.hidden_dim, weights[0].skip if weights else None)
        tokens = x if x.ndim == 3 else x.flatten(1, -2)
        # A backend takes the sizes of the first block for those of both.
        if len(weights) == len(blocks) and blocks[0].settings == blocks[-1].settings:
            y: Tensor = blocks[0].fused(tokens, weights, self._backend)
        else:
            y = each_way(lambda tokens, block: block(tokens), tokens, blocks)
        return y if x.ndim == 3 else y.reshape(x.shape)

    @torch.no_grad()
    def prefill(self, x: Tensor, max_length: int) -> tuple[Tensor, MambaState]:
        """The output for the context `[B, L, C]`, and the state from which `step` goes on."""
        check_prefill("Mamba", self.causal, x, self.hidden_dim, max_length)
        carry = Carry()  # The fused backends do not hand out their state, so PyTorch reads `x`.
        y = torch.cat(list(self._outputs(x, carry)), dim=1)
        return y, _state(carry, x.shape[1], max_length)

    @torch.no_grad()
    def extend(self, x: Tensor, state: MambaState) -> MambaState:
        """The state after more context `[B, L, C]`, without the outputs."""
        check_room("Mamba", x, self.hidden_dim, len(state.scan), state.length, state.max_length)
        carry = Carry(state.conv, state.scan)
        for _ in self._outputs(x, carry):
            pass
        return _state(carry, state.length + x.shape[1], state.max_length)

    @torch.no_grad()
    def step(self, token: Tensor, state: MambaState) -> tuple[Tensor, MambaState]:
        """The output for one more token `[B, 1, C]`, and the next state. `state` stays as it is."""
        check_step("Mamba", token, self.hidden_dim, len(state.scan), state.length, state.max_length)
        carry = Carry(state.conv, state.scan, self._step_backend(token))
        y = self.core_layer(token, carry=carry)
        return y, _state(carry, state.length + 1, state.max_length)

    def extra_repr(self) -> str:
        """The settings that the submodules do not show."""
        return (
            f"headdim={self.headdim}, state_size={self.state_size}, causal={self.causal}, "
            f"backend={self.backend!r}"
        )

    def _outputs(self, x: Tensor, carry: Carry) -> Iterator[Tensor]:
        hidden = self.hidden_dim
        width = Sizes(hidden, self.expand * hidden, self.headdim, self.state_size).projected
        for piece in x.split(max(1, CONTEXT_PIECE_ELEMENTS // (len(x) * width)), dim=1):
            y = self.core_layer(piece, carry=carry)
            carry.conv = None if carry.conv is None else carry.conv.clone()  # It views the piece.
            yield y

    def _step_backend(self, x: Tensor) -> str:
        return choose(
            "mamba",
            self._backend,
            x.device,
            compute_dtype(x),
            (1,),
            batch_size=x.shape[0],
            hidden_dim=self.hidden_dim,
            mamba_headdim=self.headdim,
            expand=self.expand,
            state_size=self.state_size,
            causal=True,
            decode=True,
        )


def _state(carry: Carry, length: int, max_length: int) -> MambaState:
    if carry.conv is None or carry.scan is None:
        raise ValueError("Mamba: to decode, core_layer must pass `carry` on to its MambaBlock")
    return MambaState(carry.conv, carry.scan, length, max_length)
