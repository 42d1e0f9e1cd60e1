"""Attention over all tokens, or over a window of them."""

import operator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sweep.backends.attention import FAMILY
from sweep.backends.shared.decode import ONLY_DECODES
from sweep.layers.checks import (
    check_call,
    check_data_dim,
    check_prefill,
    check_room,
    check_sizes,
    check_step,
)
from sweep.layers.submodules import as_built
from sweep.ops.attention.mask import Mask
from sweep.ops.attention.rope import unit_heads
from sweep.ops.dispatch.operands import in_dtype
from sweep.ops.dispatch.selection import (
    check_requested,
    choose,
    compute_dtype,
    implementation,
    needs_gradients,
)

_ONLY_STEPS = FAMILY.having(ONLY_DECODES)


class AttentionState(NamedTuple):
    """The cache. Token t has the slot `t % slots`, and a window needs no more slots than itself."""

    keys: Tensor  # [B, num_kv_heads, slots, D], rotated and at length 1
    values: Tensor
    length: int
    max_length: int


class Attention(nn.Module):
    """Multi-head attention with L2-normalised queries and keys, and a softmax scale of 1.

    With `rope`, a head is split into one block for each axis. In a block of 2m channels, channel i
    pairs with i + m and turns by `position * 10000 ** (-i / m)`. A head whose size is no multiple
    of `2 * data_dim` is not turned. `causal` is for 1D.

    Each of `num_kv_heads` heads of keys and values serves a group of consecutive heads of queries.
    With a `window`, a token sees those less than that far away along every axis.
    """

    def __init__(
        self,
        hidden_dim: int,
        data_dim: int,
        num_heads: int,
        *,
        num_kv_heads: int | None = None,
        window: int = 0,
        rope: bool = True,
        causal: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        kv_heads = num_heads if num_kv_heads is None else num_kv_heads
        check_sizes("Attention", hidden_dim=hidden_dim, num_heads=num_heads, num_kv_heads=kv_heads)
        if window != 0:
            check_sizes("Attention", window=window)
        check_data_dim("Attention", data_dim, causal)
        check_requested("attention", backend)
        if hidden_dim % num_heads:
            raise ValueError(
                f"Attention: num_heads ({num_heads}) must divide hidden_dim ({hidden_dim})"
            )
        if num_heads % kv_heads:
            raise ValueError(
                f"Attention: num_kv_heads ({kv_heads}) must divide num_heads ({num_heads})"
            )
        head_dim = hidden_dim // num_heads
        self.hidden_dim = hidden_dim
        self.data_dim = data_dim
        self.num_heads = num_heads
        self.num_kv_heads = kv_heads
        self.window = int(window)
        self.rope = rope and head_dim % (2 * data_dim) == 0
        self.causal = causal
        self.backend = backend
        self.qkv_proj = nn.Linear(hidden_dim, hidden_dim + 2 * kv_heads * head_dim, bias=False)
        self.out_proj = nn.Linear(hidden_dim, hidden_dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Mix the tokens of `[B, *R, C]`."""
        projection = self.qkv_proj
        weight = projection._parameters.get("weight") if as_built(projection, nn.Linear) else None
        check_call("Attention", x, self.data_dim, self.hidden_dim, weight)
        return self._mix(x, *self._heads(x), self.backend)

    @torch.no_grad()
    def prefill(self, x: Tensor, max_length: int) -> tuple[Tensor, AttentionState]:
        """The output for the context `[B, L, C]`, and the state from which `step` goes on."""
        check_prefill("Attention", self.causal, x, self.hidden_dim, max_length)
        q, k, v = self._heads(x)
        y = self._mix(x, q, k, v, "auto" if self.backend in _ONLY_STEPS else self.backend)
        slots = min(max_length, self.window or max_length)
        shape = (k.shape[0], self.num_kv_heads, slots, k.shape[-1])
        return y, _appended(
            AttentionState(k.new_zeros(shape), v.new_zeros(shape), 0, max_length), k, v
        )

    @torch.no_grad()
    def extend(self, x: Tensor, state: AttentionState) -> AttentionState:
        """The state after more context `[B, L, C]`, without the outputs and so in linear time."""
        batch = state.keys.shape[0]
        check_room("Attention", x, self.hidden_dim, batch, state.length, state.max_length)
        return _appended(state, *self._heads(x, state.length)[1:])

    @torch.no_grad()
    def step(self, token: Tensor, state: AttentionState) -> tuple[Tensor, AttentionState]:
        """The output for one more token `[B, 1, C]`, and the next state, which shares the cache."""
        batch = state.keys.shape[0]
        check_step("Attention", token, self.hidden_dim, batch, state.length, state.max_length)
        q, k, v = self._heads(token, state.length)
        backend = self._choose(self.backend, token, state.keys.dtype, decode=True)
        state = _appended(state, k, v)
        k, v = (cache[:, :, : state.length].transpose(1, 2) for cache in (state.keys, state.values))
        mixed = implementation("attention", backend)(in_dtype(q, k.dtype), k, v, Mask())
        return self.out_proj(in_dtype(mixed, q.dtype).reshape(token.shape)), state

    def extra_repr(self) -> str:
        """The settings that the submodules do not show."""
        return (
            f"data_dim={self.data_dim}, num_heads={self.num_heads}, "
            f"num_kv_heads={self.num_kv_heads}, window={self.window}, rope={self.rope}, "
            f"causal={self.causal}, backend={self.backend!r}"
        )

    def _heads(self, x: Tensor, start: int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """q, k and v as `[B, L, heads, D]`, for tokens whose positions begin at `start`."""
        heads, kv_heads = self.num_heads, self.num_kv_heads
        projected = self.qkv_proj(x).unflatten(-1, (heads + 2 * kv_heads, -1))
        qk, v = in_dtype(projected, compute_dtype(projected)).split(
            [heads + kv_heads, kv_heads], -2
        )
        q, k = unit_heads(qk, self.rope, start).flatten(1, -3).split([heads, kv_heads], -2)
        return q, k, v.flatten(1, -3)

    def _mix(self, x: Tensor, q: Tensor, k: Tensor, v: Tensor, requested: str) -> Tensor:
        backend = self._choose(requested, x, v.dtype, backward=needs_gradients((v,)))
        mask = Mask(self.causal)
        if self.window:
            extents = tuple(operator.index(extent) for extent in x.shape[1:-1])
            mask = Mask(self.causal, self.window, extents) if self.window < max(extents) else mask
        y: Tensor = self.out_proj(
            implementation("attention", backend)(q, k, v, mask).reshape(x.shape)
        )
        return y

    def _choose(self, requested: str, x: Tensor, dtype: torch.dtype, **settings: bool) -> str:
        return choose(
            "attention",
            requested,
            x.device,
            dtype,
            x.shape[1:-1],
            batch_size=x.shape[0],
            hidden_dim=self.hidden_dim,
            num_heads=self.num_heads,
            num_kv_heads=self.num_kv_heads,
            window=self.window,
            causal=self.causal,
            **settings,
        )


def _appended(state: AttentionState, k: Tensor, v: Tensor) -> AttentionState:
    """Writes the tokens of `[B, L, heads, D]` to their slots, as far as they are still needed."""
    slots, count = state.keys.shape[2], k.shape[1]
    done = max(count - slots, 0)
    while done < count:
        slot = (state.length + done) % slots
        run = min(count - done, slots - slot)
        for cache, new in ((state.keys, k), (state.values, v)):
            cache.narrow(2, slot, run).copy_(new.narrow(1, done, run).transpose(1, 2))
        done += run
    return AttentionState(state.keys, state.values, state.length + count, state.max_length)
