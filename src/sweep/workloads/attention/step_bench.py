"""Times attention's step. Its output is a mean, so loud tokens and the cache itself are checked."""

import random
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from sweep.backends.attention import cached_tokens
from sweep.workloads.attention.reference import Layer
from sweep.workloads.bench import Check, Comparison
from sweep.workloads.shared.decode_bench import DecodeBench
from sweep.workloads.shared.mixer_bench import Weights

RANDOM_LOUD_TOKENS = 12
# Past this factor a value could overflow fp16.
LOUDEST = 4096.0
CACHE_WINDOW = 8


class StepBench(DecodeBench):
    def loudness(self) -> Mapping[int, float]:
        """Both ends of what the step sees, the token before, and some between.

        Together they weigh as much as all others, so neither kind hides a fault in the other.
        """
        seen = self._seen()
        ends = {seen[0] - 1, seen[0], seen[-1] - 1, seen[-1]}
        loud = ends | set(random.Random(len(seen)).choices(seen, k=RANDOM_LOUD_TOKENS))
        return dict.fromkeys(loud, min((1 + len(seen) / len(loud)) ** 0.5, LOUDEST))

    def reference(self, weights: Weights, sample: int) -> Tensor:
        layer = self._reference_layer(weights)
        [token] = deque(self.sequence(sample), maxlen=1)
        return layer.last_output(token, layer.cache(self.sequence(sample), self._seen()[0]))

    def check_state(self, weights: Weights, tensors: Sequence[Tensor]) -> Check:
        positions = torch.arange(self._seen().start, self._seen().stop)
        pairs = self._beside_cache(weights, tensors)
        axes = ("the last samples' keys and values, row", "tokens")
        yield Comparison(
            "the cache", pairs, self.limit, CACHE_WINDOW, positions=positions, axes=axes
        )

    def _beside_cache(
        self, weights: Weights, caches: Sequence[Tensor]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """The keys and the values of the batch's last samples, each as a row [T, C] of its own."""
        layer, start = self._reference_layer(weights), self._seen()[0]
        rows = range(self.params["batch_size"])[-len(self.samples) :]
        exact = (layer.cache(self.sequence(row % len(self.samples)), start) for row in rows)
        for pieces in zip(*exact, strict=True):
            expected = torch.cat([part for piece in pieces for part in piece])
            stop = start + expected.shape[2]
            slots = torch.arange(start, stop, device=self.device) % caches[0].shape[2]
            actual = torch.stack([cache[row][:, slots] for row in rows for cache in caches])
            yield actual.transpose(1, 2).flatten(2), expected.transpose(1, 2).flatten(2)
            start = stop

    def _seen(self) -> range:
        return range(self.params["seq_len"] + 1)[-cached_tokens(self.params) :]

    def _reference_layer(self, weights: Weights) -> Layer:
        return Layer(weights, self.params["num_heads"], [self.params["seq_len"] + 1])
