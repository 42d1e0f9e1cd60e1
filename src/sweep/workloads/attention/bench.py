"""Times attention, and checks it in full or at sampled queries."""

from collections.abc import Iterable

import torch
from torch import Tensor

from sweep.backends import Backend
from sweep.core.point import Point
from sweep.layers import Attention
from sweep.ops.attention.rope import unit_heads
from sweep.ops.dispatch.selection import implementation
from sweep.workloads.attention.reference import attention
from sweep.workloads.attention.sampling import sampled_positions
from sweep.workloads.shared.mixer_bench import MixerBench, Weights
from sweep.workloads.shared.pieces import piece_elements

# The check is full while its scores fill at most this many pieces: about a tenth of a second.
MOST_PIECES = 64
WAKING_TOKENS = 256


class AttentionBench(MixerBench):
    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        p = point.params
        layer = Attention(
            p["hidden_dim"], p["data_dim"], p["num_heads"], causal=p["causal"], backend=backend.name
        )
        super().__init__(layer, p, device)
        if device.type == "cuda" and not (p["compile"] or backend.compiles):
            self._wake(layer)

    def sample(self, y: Tensor) -> Tensor | None:
        p = self.params
        scores = p["batch_size"] * p["num_heads"] * p["seq_len"] ** 2
        if scores <= MOST_PIECES * piece_elements(y.device):
            return None
        return sampled_positions(y.flatten(1, -2))

    def reference(self, weights: Weights, x: Tensor, positions: Tensor | None) -> Iterable[Tensor]:
        p = self.params
        if positions is None:
            positions = torch.arange(p["seq_len"], device=x.device)
        return attention(weights, x, p["num_heads"], p["causal"], positions)

    def _wake(self, layer: Attention) -> None:
        """Compiles the norm's kernel, and loads the core's library, which takes cuDNN a second.

        A point may have time for only one call, and that must not wait for either.
        """
        count, backward = layer.num_heads, self.params["backward"]
        shape = (*self.x.shape[:-1], 3 * count, layer.hidden_dim // count)
        heads = self.x.new_ones(shape, dtype=self.arithmetic, requires_grad=backward)
        qk, v = heads.split(2 * count, dim=-2)
        parts = (*unit_heads(qk, layer.rope).chunk(2, dim=-2), v)
        q, k, v = (part.flatten(1, -3)[:, :WAKING_TOKENS] for part in parts)
        mixed = implementation("attention", layer.backend)(q, k, v, layer.causal)
        if backward:
            torch.autograd.grad(mixed, heads, torch.ones_like(mixed))
