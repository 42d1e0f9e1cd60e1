"""Times the short causal convolution on operands of the point's dtype, and checks it in full."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from sweep.backends import Backend
from sweep.core.point import Point
from sweep.ops.short_conv.function import causal_conv1d
from sweep.workloads.bench import Bench, Check, Comparison
from sweep.workloads.causal_conv1d import reference
from sweep.workloads.shared.mixer_bench import DTYPES, LIMITS, without_tf32
from sweep.workloads.shared.pieces import beside


class ShortConvBench(Bench):
    """A call returns the output and, with `backward`, the gradients of x, weight and bias."""

    arithmetic = torch.float32

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        p = point.params
        draw = functools.partial(torch.randn, device=device, dtype=DTYPES[p["dtype"]])
        shape = (p["batch_size"], p["hidden_dim"], p["resolution"])
        self.operands = tuple(
            draw(size, requires_grad=p["backward"])
            for size in (shape, (shape[1], p["kernel_size"]), shape[1:2])
        )
        self.upstream = draw(shape) if p["backward"] else None
        self.limit = LIMITS[p["dtype"]]

        def forward(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
            return causal_conv1d(x, weight, bias, backend=backend.name)

        self.forward = torch.compile(forward, dynamic=False) if p["compile"] else forward

    @contextmanager
    def mode(self) -> Iterator[None]:
        with without_tf32(), torch.inference_mode(self.upstream is None):
            yield

    def call(self) -> Sequence[Tensor]:
        y = self.forward(*self.operands)
        if self.upstream is None:
            return (y,)
        return (y.detach(), *torch.autograd.grad(y, self.operands, self.upstream))

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        x, weight, bias = (operand.detach() for operand in self.operands)
        yield self._compare("the output", results[0], reference.output(x, weight, bias))
        if self.upstream is None:
            return
        expected = reference.input_gradient(self.upstream, weight)
        yield self._compare("the input's gradient", results[1], expected)
        # Each of these sums can cancel by chance, so they are judged together.
        found = torch.cat([results[2], results[3][:, None]], dim=1)
        exact = reference.parameter_gradients(self.upstream, x, weight.shape[1])
        pair = (found.reshape(1, 1, -1), exact.reshape(1, 1, -1))
        yield Comparison("the gradient of weight and bias", [pair], self.limit)

    def _compare(self, subject: str, found: Tensor, expected: Iterable[Tensor]) -> Comparison:
        pieces = ((got.mT, want.mT) for got, want in beside(found, expected, 2))
        return Comparison(subject, pieces, self.limit)
