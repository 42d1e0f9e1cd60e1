"""Times `sweep.ops.fftconv` on white noise, where a wrong crop is as wrong as can be."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from sweep.backends import Backend
from sweep.backends.fftconv import grid_taps, taps, wraps
from sweep.core.point import Params, Point, extents, format_extents
from sweep.core.row import Row
from sweep.ops import fftconv
from sweep.ops.dispatch.selection import implementation
from sweep.ops.long_conv.geometry import Window
from sweep.workloads.bench import ONE_MORE_CALL, WINDOW, Bench, Check, Comparison, Omission, Spread
from sweep.workloads.fftconv import reference
from sweep.workloads.shared.mixer_bench import DTYPES, LIMITS
from sweep.workloads.shared.pieces import piece_elements


def variant(backend: Backend, p: Params, device: torch.device) -> str | None:
    """The sizes of the backend's transforms, if it tells them."""
    sizes = implementation("fftconv", backend.name).sizes
    window = Window.of(extents(p), taps(p), p["causal"])
    return None if sizes is None else format_extents(sizes(window, taps(p), device))


class FftconvBench(Bench):
    """Input, filter and shortcut all have the point's dtype.

    A call returns the output and, with `backward`, the gradients of the three.
    """

    arithmetic = torch.float32  # of every backend's transforms

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        p = point.params
        self.params, self._backend = p, backend
        convolve = functools.partial(
            fftconv, causal=p["causal"], boundary=p["boundary"], backend=backend.name
        )
        self.forward = torch.compile(convolve, dynamic=False) if p["compile"] else convolve

        def noise(shape: Sequence[int], scale: float) -> Tensor:
            return torch.randn(shape, device=device).mul_(scale).to(DTYPES[p["dtype"]])

        batch, channels = p["batch_size"], p["hidden_dim"]
        u = noise((batch, channels, *extents(p)), 1)
        filters = batch if p["per_sample_filter"] else 1
        h = noise((filters, channels, *grid_taps(p)), math.prod(grid_taps(p)) ** -0.5)
        shortcut = u.new_empty(channels).uniform_(0.5, 1)
        self.operands = [operand.requires_grad_(p["backward"]) for operand in (u, h, shortcut)]
        # The filter's gradient sums over all tokens. This keeps it and the input's within fp16.
        self.upstream = noise(u.shape, u[:, 0].numel() ** -0.25) if p["backward"] else None

    def mode(self) -> AbstractContextManager[Any]:
        return torch.inference_mode() if self.upstream is None else torch.enable_grad()

    def call(self) -> Sequence[Tensor]:
        y = self.forward(*self.operands)
        if self.upstream is None:
            return (y,)
        return (y.detach(), *torch.autograd.grad(y, self.operands, self.upstream))

    def columns(self) -> Row:
        return {"variant": variant(self._backend, self.params, self.operands[0].device)}

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        yield from self._compare_results(results)
        if self.params["causal"]:
            subject = "without the shortcut"
            if may_call:
                yield from self.check_without_shortcut(subject)
            else:
                yield Omission(f"the output {subject}", ONE_MORE_CALL)

    def check_without_shortcut(self, setting: str) -> Check:
        """A causal output starts so small that the shortcut would cover any fault there."""
        self.operands[2].detach().zero_()
        with self.mode():
            results = self.call()
        for step in self._compare_results(results):
            yield replace(step, subject=f"{step.subject} {setting}")

    def _compare_results(self, results: Sequence[Tensor]) -> Iterator[Comparison]:
        u, causal = self.operands[0], self.params["causal"]
        # fp32 is exact beside 16 bits and much quicker on a CPU.
        exact = torch.float64 if u.is_cuda or u.dtype == torch.float32 else torch.float32
        circular = wraps(self.params)
        y, *gradients = reference.results(self.operands, self.upstream, causal, exact, circular)
        spread = Spread.FORWARDS if causal else Spread.EVERYWHERE
        yield from self._compare("the output", results[0], y, spread)
        if gradients:
            yield from self._compare("the input's gradient", results[1], gradients[0])
            yield from self._compare("the filter's gradient", results[2], gradients[1])
            whole = (results[3].view(1, 1, -1), gradients[2].view(1, 1, -1))
            yield Comparison("the shortcut's gradient", [whole], LIMITS[self.params["dtype"]])

    def _compare(
        self, subject: str, actual: Tensor, expected: Tensor, spread: Spread = Spread.EVERYWHERE
    ) -> Iterator[Comparison]:
        """By windows of tokens, and then by channels: thousands of right ones hide a wrong one."""
        limit, sides = LIMITS[self.params["dtype"]], (actual.flatten(2), expected.flatten(2))
        yield Comparison(subject, _in_pieces([side.mT for side in sides]), limit, spread=spread)
        channels = math.ceil(WINDOW / sides[0].shape[2])
        yield Comparison(subject, _in_pieces(sides), limit, channels, axes=("sample", "channels"))


def _in_pieces(sides: Sequence[Tensor]) -> Iterable[tuple[Tensor, Tensor]]:
    actual, expected = sides
    length = max(1, piece_elements(actual.device) // actual[:, 0].numel())
    return zip(torch.split(actual, length, 1), torch.split(expected, length, 1), strict=True)
