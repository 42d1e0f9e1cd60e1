"""The protocol that all layers from [B, *R, C] to [B, *R, C] are timed and checked under."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from sweep.core.point import Params, extents
from sweep.workloads.bench import ONE_MORE_CALL, WINDOW, Bench, Check, Comparison, Omission, Spread
from sweep.workloads.shared.pieces import beside
from sweep.workloads.shared.weight_gradients import compare_weight_gradients, jittered_calls

Weights = Mapping[str, Tensor]

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
LIMITS = {"bf16": 2e-2, "fp16": 2e-2, "fp32": 1e-4}

# A few tokens whose norm divides by almost nothing carry most of a gradient, and of its rounding.
GRADIENT_WINDOW = 4096


class LayerBench(Bench):
    """A layer under autocast: in inference or, with `backward`, in a training step."""

    def __init__(self, params: Params, device: torch.device) -> None:
        self.params = params
        self.device = device
        self.arithmetic = DTYPES[params["dtype"]]
        self.limit = LIMITS[params["dtype"]]

    @contextmanager
    def mode(self) -> Iterator[None]:
        forward_only = not self.params["backward"]
        with (
            without_tf32(),
            torch.inference_mode(forward_only),
            self._autocast() if forward_only else nullcontext(),
        ):
            yield

    def _compiled(self, layer: Callable[..., Any]) -> Callable[..., Any]:
        return torch.compile(layer, dynamic=False) if self.params["compile"] else layer

    def _exact_weights(self, layer: nn.Module) -> dict[str, Tensor]:
        # fp32 is exact beside 16 bits and much quicker on a CPU. On a GPU it could be TF32.
        narrow = self.arithmetic != torch.float32 and self.device.type == "cpu"
        dtype = torch.float32 if narrow else torch.float64
        return {name: w.detach().to(dtype) for name, w in layer.named_parameters()}

    def _call_again(self) -> Sequence[Tensor]:
        with self.mode():
            return self.call()

    def _forward_pass(self) -> AbstractContextManager[Any]:
        """A backward pass must run outside autocast, so there `mode` leaves it to each call."""
        return self._autocast() if self.params["backward"] else nullcontext()

    def _autocast(self) -> AbstractContextManager[Any]:
        if self.arithmetic == torch.float32:
            return nullcontext()
        # A model casts each weight once in every step, so no cast may outlive a call.
        return torch.autocast(self.device.type, self.arithmetic, cache_enabled=False)


class MixerBench(LayerBench):
    """One layer on a normal fp32 input, under autocast.

    A call returns the output and, with `backward`, the gradients of the input and of each weight.
    """

    window = WINDOW
    spread = Spread.NONE
    usual_limit: float | None = None

    def __init__(self, layer: nn.Module, params: Params, device: torch.device) -> None:
        super().__init__(params, device)
        self.layer = layer.to(device).train(params["backward"])
        self.forward = self._compiled(layer)
        shape = (params["batch_size"], *extents(params), params["hidden_dim"])
        self.x = torch.randn(shape, device=device, requires_grad=params["backward"])
        self.upstream = (
            torch.randn(shape, device=device, dtype=self.arithmetic) if params["backward"] else None
        )
        self.trained = {name: w for name, w in layer.named_parameters() if w.requires_grad}

    @abstractmethod
    def reference(self, weights: Weights, x: Tensor, positions: Tensor | None) -> Iterable[Tensor]:
        """The output as consecutive pieces [B, T, C] of the tokens, or of those at `positions`."""

    def sample(self, y: Tensor) -> Tensor | None:
        """The tokens of `y` to check, in raster order, where all of them would take too long."""
        return None

    def call(self) -> Sequence[Tensor]:
        if self.upstream is None:
            return (self.forward(self.x),)
        with self._forward_pass():
            y = self.forward(self.x)
        inputs = (self.x, *self.trained.values())
        return (y.detach(), *torch.autograd.grad(y, inputs, self.upstream, materialize_grads=True))

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        positions = self.sample(results[0])
        yield self._compare_output("the output", results[0], positions)
        if self.upstream is None:
            return
        if positions is not None:
            if not may_call:
                yield Omission("the gradients", ONE_MORE_CALL)
                return
            # Only the sampled outputs get a gradient, so the reference needs no others.
            upstream = self.upstream.flatten(1, -2)
            kept = upstream[:, positions]
            upstream.zero_()[:, positions] = kept
            results = self._call_again()
        upstream = self.upstream.flatten(1, -2)
        yield from self._compare_gradients(results[1:], upstream, positions, may_call)

    def check_again(self, subject: str, reweigh: Callable[[], None], may_call: bool) -> Check:
        """Check the output under weights that bring out faults which the timed ones hide.

        Only weights change, so the call goes through the very kernels that were timed.
        """
        if not may_call:
            yield Omission(subject, ONE_MORE_CALL)
            return
        reweigh()
        y = self._call_again()[0]
        yield self._compare_output(subject, y, self.sample(y))

    def _compare_output(self, subject: str, y: Tensor, positions: Tensor | None) -> Comparison:
        expected = self.reference(self._exact_weights(self.layer), self.x.detach(), positions)
        pieces = beside(_tokens_at(y, positions), expected, 1)
        return Comparison(
            subject, pieces, self.limit, self.window, self.spread, positions, self.usual_limit
        )

    def _compare_gradients(
        self,
        gradients: Sequence[Tensor],
        upstream: Tensor,
        positions: Tensor | None,
        may_call: bool,
    ) -> Check:
        weights = self._exact_weights(self.layer)
        inputs = [self.x.detach(), *(weights[name] for name in self.trained)]
        with torch.enable_grad():
            for tensor in inputs:
                tensor.requires_grad_()
            expected = self.reference(weights, inputs[0], positions)
            pieces = beside(_tokens_at(upstream, positions), expected, 1)
            loss = torch.stack([(grad * y).sum() for grad, y in pieces]).sum()
            exact = torch.autograd.grad(loss, inputs, materialize_grads=True)

        of_input = (gradients[0].flatten(1, -2), exact[0].flatten(1, -2))
        window = max(self.window, GRADIENT_WINDOW)
        spread = Spread.NONE if self.spread is Spread.NONE else Spread.EVERYWHERE
        yield Comparison("the input's gradient", [of_input], self.limit, window, spread)
        calls = jittered_calls(self._call_again, upstream, self.limit) if may_call else None
        yield from compare_weight_gradients(
            self.trained, gradients[1:], exact[1:], self.limit, calls
        )


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN rounds fp32 operands to 10 bits, which is not what `fp32` asks for."""
    allowed = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed


def _tokens_at(grid: Tensor, positions: Tensor | None) -> Tensor:
    tokens = grid.flatten(1, -2)
    return tokens if positions is None else tokens[:, positions]
