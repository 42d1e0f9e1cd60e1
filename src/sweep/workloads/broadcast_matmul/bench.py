"""Times one spelling of a matrix product, and checks every block of its result."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from sweep import lowering
from sweep.backends import Backend
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.ops.broadcast_matmul.forms import native_tile
from sweep.ops.dispatch.selection import implementation
from sweep.workloads.bench import WINDOW, Bench, Check, Comparison
from sweep.workloads.broadcast_matmul.reference import product_rows
from sweep.workloads.shared.pieces import beside

LIMIT = 2e-2

Form = Callable[[Tensor, Tensor], Tensor]


class BroadcastMatmulBench(Bench):
    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        p = point.params
        self.a = torch.randn(p["m"], p["k"], device=device, dtype=torch.bfloat16)
        self.b = torch.randn(p["k"], p["n"], device=device, dtype=torch.bfloat16)
        self.form = self._prepared(implementation("broadcast_matmul", backend.name), p["compile"])

    def call(self) -> Sequence[Tensor]:
        return (self.form(self.a, self.b),)

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        # Over whole rows, a fault in one tile of a large result would stay within the limit.
        columns = WINDOW if self.b.shape[1] % WINDOW == 0 else self.b.shape[1]
        axes = (f"the {columns}-column strip", "rows")
        yield Comparison("the output", self._strips(results[0], columns), LIMIT, axes=axes)

    def _strips(self, y: Tensor, columns: int) -> Iterator[tuple[Tensor, Tensor]]:
        def strips(rows: Tensor) -> Tensor:
            return rows.reshape(len(rows), -1, columns).transpose(0, 1)

        for rows, expected in beside(y, product_rows(self.a, self.b), 0):
            yield strips(rows), strips(expected)

    def _prepared(self, form: Form, compiled: bool) -> Form:
        return torch.compile(form, dynamic=False) if compiled else form


class NativeBench(BroadcastMatmulBench):
    def columns(self) -> Row:
        return {"variant": native_tile(self.a, self.b)}


class LoweredBench(BroadcastMatmulBench):
    def _prepared(self, form: Form, compiled: bool) -> Form:
        """A row must not say `lowered` of a form that the pass left alone."""
        before = lowering.stats()
        form = torch.compile(form, dynamic=False, options=lowering.options())
        with self.mode():
            form(self.a, self.b)
        after = lowering.stats()
        if after["rewrites"] == before["rewrites"]:
            reasons = "; ".join(after["skips"] - before["skips"]) or "it saw no graph"
            raise RuntimeError(f"sweep.lowering did not rewrite the product: {reasons}")
        return form
