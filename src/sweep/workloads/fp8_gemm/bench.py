"""Times the fp8 matrix product, and checks all of its result."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from sweep.backends import Backend
from sweep.core.point import Params, Point
from sweep.core.row import Row
from sweep.ops.dispatch.selection import implementation
from sweep.ops.loading import loader
from sweep.ops.low_precision.gemm import fp8_linear, fp8_linear_native, native_tiles, scaled_mm
from sweep.ops.low_precision.quantization import E4M3
from sweep.workloads.bench import Bench, Check, Comparison
from sweep.workloads.fp8_gemm.reference import product
from sweep.workloads.shared.pieces import beside

DEVIATION = 0.25  # of the operands
LIMIT = 2e-2

Linear = Callable[[Tensor, Tensor], Tensor]


class Fp8GemmBench(Bench):
    arithmetic = E4M3

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        p = point.params
        self.x, self.w = (
            torch.randn(p[rows], p["k"], device=device).mul_(DEVIATION).to(E4M3) for rows in "mn"
        )
        self.linear = self._form(p, backend)
        if p["compile"]:
            # Only this mode fuses the cast of the weights into the product.
            mode = "max-autotune-no-cudagraphs" if device.type == "cuda" else None
            self.linear = torch.compile(self.linear, dynamic=False, mode=mode)

    def _form(self, p: Params, backend: Backend) -> Linear:
        form: Linear = implementation("fp8_gemm", backend.name)
        return form

    @contextmanager
    def mode(self) -> Iterator[None]:
        """TF32 holds every e4m3 value, so it speeds up the backend `torch` and loses nothing."""
        allowed = torch.backends.cuda.matmul.allow_tf32
        torch.backends.cuda.matmul.allow_tf32 = True
        try:
            with torch.inference_mode():
                yield
        finally:
            torch.backends.cuda.matmul.allow_tf32 = allowed

    def call(self) -> Sequence[Tensor]:
        return (self.linear(self.x, self.w),)

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        expected = (columns[..., None] for columns in product(self.x, self.w))
        pieces = beside(results[0][..., None], expected, 1)
        yield Comparison("the output", pieces, LIMIT, axes=("row", "columns"))


class ScaledMmBench(Fp8GemmBench):
    def _form(self, p: Params, backend: Backend) -> Linear:
        """A model keeps its scales on the device. Making them is no part of the baseline."""
        one = torch.ones((), device=self.x.device)
        return lambda x, w: scaled_mm(x, w, one, one)


class NativeBench(Fp8GemmBench):
    def _form(self, p: Params, backend: Backend) -> Linear:
        assert backend.library is not None
        loader.load(backend.library)
        # Fresh memory may still hold the right answer, from the series before.
        out = self.x.new_full((p["m"], p["n"]), torch.nan, dtype=torch.bfloat16)
        if p["warps"]:
            self.tile = f"gemv_w{p['warps']}"
            return functools.partial(fp8_linear_native, out=out, tile=self.tile)
        self.tile = native_tiles(self.x, self.w)[0]
        return functools.partial(fp8_linear, out=out, backend=backend.name)

    def columns(self) -> Row:
        return {"variant": self.tile}
