"""Times one step of any layer that has `prefill` and `step`, after a context of the point's length.

Sample i of the batch is sequence `i % DISTINCT_SAMPLES`. A sequence is drawn from its seed whenever
it is needed, piece by piece, so a context is never held beside the state.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import torch
from torch import Tensor

from sweep.backends.shared.decode import DISTINCT_SAMPLES
from sweep.core.device import GIB
from sweep.core.point import Params
from sweep.core.row import Row
from sweep.workloads.bench import Check, Comparison
from sweep.workloads.shared.mixer_bench import LayerBench, Weights
from sweep.workloads.shared.pieces import piece_elements

# Of a layer that has `extend`, `prefill` gets this many tokens.
FIRST_PIECE = 256


class DecodeBench(LayerBench):
    """A call returns the step's output, and then the tensors of the next state.

    The submodules named `*_proj` are cast to the point's dtype once, as for generation. A layer
    with `extend(x, state)` reads a context in pieces, and any other in one `prefill`.
    """

    primes = True
    unbatched: Collection[str] = ()  # the tensors of the state whose first axis is not the batch

    def __init__(self, layer: Any, params: Params, device: torch.device) -> None:
        super().__init__(params, device)
        self.samples = range(min(params["batch_size"], DISTINCT_SAMPLES))
        self.layer = layer.to(device).eval().requires_grad_(False)
        for name, module in layer.named_modules():
            if name.endswith("_proj"):
                module.to(self.arithmetic)
        self.step = self._compiled(self.layer.step)
        with self.mode():
            self.token, self.state = self._prepare()

    @abstractmethod
    def reference(self, weights: Weights, sample: int) -> Tensor:
        """The output [1, 1, C] at the last token of `self.sequence(sample)`."""

    def check_state(self, weights: Weights, tensors: Sequence[Tensor]) -> Check:
        """Comparisons for the next state's tensors, in which one output would hide a fault."""
        return iter(())

    def loudness(self) -> Mapping[int, float]:
        """Factors for the tokens at some positions, which then weigh in the last output."""
        return {}

    def sequence(self, sample: int) -> Iterator[Tensor]:
        """The context in fp32 pieces [1, T, C], and the new token as one more."""
        generator = torch.Generator(self.device).manual_seed(sample + 1)
        loudness = self.loudness()
        for start, stop in pairwise(self._edges()):
            shape = (1, stop - start, self.params["hidden_dim"])
            piece = torch.randn(shape, generator=generator, device=self.device)
            for position, factor in loudness.items():
                if start <= position < stop:
                    piece[:, position - start] *= factor
            yield piece

    def for_batch(self, each: Iterable[Tensor]) -> Tensor:
        """The batch's values, from those `[1, ...]` of each distinct sample."""
        batch = torch.arange(self.params["batch_size"], device=self.device)
        return torch.cat(list(each))[batch % DISTINCT_SAMPLES]

    def call(self) -> Sequence[Tensor]:
        y, state = self.step(self.token, self.state)
        return (y, *_tensors(state))

    def columns(self) -> Row:
        return {"state_gb": sum(tensor.nbytes for tensor in _tensors(self.state)) / GIB}

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        weights = self._exact_weights(self.layer)
        expected = self.for_batch(self.reference(weights, sample) for sample in self.samples)
        yield Comparison("the step's output", [(results[0], expected)], self.limit)
        yield from self.check_state(weights, results[1:])

    def _edges(self) -> list[int]:
        length = self.params["seq_len"]
        piece = max(1, piece_elements(self.device) // self.params["hidden_dim"])
        return [0, *range(FIRST_PIECE, length, piece), length, length + 1]

    def _prepare(self) -> tuple[Tensor, Any]:
        """The batch's new tokens, and its state."""
        batch, tokens, whole = self.params["batch_size"], [], None
        for sample in self.samples:
            pieces = self.sequence(sample)
            state = self._read(islice(pieces, len(self._edges()) - 2))
            tokens.append(next(pieces))
            whole = state if batch == 1 else self._spread(state, sample, whole)
            del state  # The next sample's takes its place.
        return self.for_batch(tokens), whole

    def _read(self, context: Iterator[Tensor]) -> Any:
        max_length = self.params["seq_len"] + 1
        if not hasattr(self.layer, "extend"):
            return self.layer.prefill(torch.cat(list(context), dim=1), max_length)[1]
        state = self.layer.prefill(next(context), max_length)[1]
        for piece in context:
            state = self.layer.extend(piece, state)
        return state

    def _spread(self, state: Any, sample: int, whole: Any) -> Any:
        """Copies one sample's state to its places in the batch's, which the first one makes."""
        own = {
            name: value
            for name, value in state._asdict().items()
            if isinstance(value, Tensor) and name not in self.unbatched
        }
        if whole is None:
            batch = self.params["batch_size"]
            empty = {name: value.new_empty(batch, *value.shape[1:]) for name, value in own.items()}
            whole = state._replace(**empty)
        for name, value in own.items():
            getattr(whole, name)[sample::DISTINCT_SAMPLES] = value
        return whole


def _tensors(state: Iterable[object]) -> list[Tensor]:
    return [value for value in state if isinstance(value, Tensor)]
