"""Times attention, and checks it in full or at sampled queries."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from sweep.backends import Backend
from sweep.backends.attention import has_window
from sweep.core.point import Params, Point, extents
from sweep.layers import Attention
from sweep.ops.attention.mask import Mask
from sweep.ops.attention.rope import unit_heads
from sweep.ops.dispatch.selection import implementation
from sweep.workloads.attention.reference import QUERY_BLOCK, attention, raster_reach
from sweep.workloads.attention.sampling import sampled_positions
from sweep.workloads.attention.step_bench import StepBench
from sweep.workloads.bench import WINDOW, Bench, Check
from sweep.workloads.shared.mixer_bench import MixerBench, Weights
from sweep.workloads.shared.pieces import piece_elements

# The check is full while its scores fill at most this many pieces: about a tenth of a second.
MOST_PIECES = 64
WAKING_TOKENS = 256
# Below this, one token more or less at a window's edge changes the output by 9% and more.
WIDE_WINDOW = 128


def build(point: Point, backend: Backend, device: torch.device) -> Bench:
    p = point.params
    layer = Attention(
        p["hidden_dim"],
        p["data_dim"],
        p["num_heads"],
        num_kv_heads=p["num_kv_heads"],
        window=p["window"],
        causal=p["causal"],
        backend=backend.name,
    )
    return StepBench(layer, p, device) if p["decode"] else AttentionBench(layer, p, backend, device)


class AttentionBench(MixerBench):
    def __init__(self, layer: Attention, p: Params, backend: Backend, device: torch.device) -> None:
        super().__init__(layer, p, device)
        if device.type == "cuda" and not (p["compile"] or backend.compiles):
            self._wake(layer)

    def sample(self, y: Tensor) -> Tensor | None:
        p = self.params
        keys = min(p["seq_len"], 2 * raster_reach(extents(p), p["window"]) + 2 * QUERY_BLOCK)
        scores = p["batch_size"] * p["num_heads"] * p["seq_len"] * keys
        if scores <= MOST_PIECES * piece_elements(y.device):
            return None
        return sampled_positions(y.flatten(1, -2))

    def reference(self, weights: Weights, x: Tensor, positions: Tensor | None) -> Iterable[Tensor]:
        p = self.params
        if positions is None:
            positions = torch.arange(p["seq_len"], device=x.device)
        return attention(weights, x, p["num_heads"], p["causal"], positions, p["window"])

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        yield from super().check(results, may_call)
        p = self.params
        if has_window(p) and p["data_dim"] == 1 and p["window"] >= WIDE_WINDOW:
            subject = "the output with loud tokens at the window's edges"
            yield from self.check_again(subject, self._make_edges_loud, may_call)

    def _make_edges_loud(self) -> None:
        """The first and the last queries are always checked. Some see such a token, and some not.

        A key has length 1 in any case, but this value outweighs the rest of a window.
        """
        length, window = self.params["seq_len"], self.params["window"]
        distance = min(window + WINDOW // 2, length - 1)
        for position in {distance, length - 1 - distance}:
            self.x.detach()[:, position] *= 4 * window**0.5

    def _wake(self, layer: Attention) -> None:
        """Compiles the norm's kernel, and loads the core's library, which takes cuDNN a second.

        A point may have time for only one call, and that must not wait for either.
        """
        heads, kv_heads, backward = layer.num_heads, layer.num_kv_heads, self.params["backward"]
        shape = (*self.x.shape[:-1], heads + 2 * kv_heads, layer.hidden_dim // heads)
        projected = self.x.new_ones(shape, dtype=self.arithmetic, requires_grad=backward)
        qk, v = projected.split([heads + kv_heads, kv_heads], dim=-2)
        parts = (*unit_heads(qk, layer.rope).split([heads, kv_heads], dim=-2), v)
        q, k, v = (part.flatten(1, -3)[:, :WAKING_TOKENS] for part in parts)
        mixed = implementation("attention", layer.backend)(q, k, v, Mask(layer.causal))
        if backward:
            torch.autograd.grad(mixed, projected, torch.ones_like(mixed))
