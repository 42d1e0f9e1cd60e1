"""Times the low-precision convolution, and checks all of its result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.backends import Backend
from sweep.backends.conv import extents
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.ops.dispatch.selection import implementation
from sweep.ops.loading import loader
from sweep.ops.low_precision.conv import (
    finish,
    fp8_conv,
    native_arguments,
    native_op,
    native_plans,
    nvfp4_conv,
)
from sweep.ops.low_precision.conv_call import ConvCall, Operand
from sweep.ops.low_precision.quantization import E4M3, quantize_fp8, quantize_nvfp4
from sweep.workloads.bench import Bench, Check, Comparison
from sweep.workloads.conv import reference
from sweep.workloads.shared.pieces import beside

DEVIATION = 0.1  # of the operands and the residual
# The bias is within the limit of a sum of more than about 4,500 products, so there a lost one
# passes. The kernel's tests compare every shape of the bundled experiments to the bit.
BIAS_DEVIATION = 0.01
ALPHA = 0.75
LIMIT = 2e-2

Run = Callable[[], Any]  # returns the result, unless that is in `out`


class ConvBench(Bench):
    primes = True  # cuDNN tries its algorithms, and `native` ranks its plans.

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        p = point.params
        self.p, self.backend, self.device = p, backend, device
        # NVFP4 is multiplied in 16 bits on every backend.
        self.arithmetic = E4M3 if p["dtype"] == "fp8" else torch.bfloat16
        self.sizes = extents(p)
        self.bias = self._normal([p["out_channels"]], BIAS_DEVIATION)
        batch, filters, outputs = p["batch_size"], p["out_channels"], self.sizes.outputs
        shape = [batch, filters, *outputs] if p["residual"] else [batch, *outputs, filters]
        self.residual = self._normal(shape, DEVIATION) if p["residual"] else None
        self.out: Tensor | None = None
        self.row: Row = {}
        if backend.library:
            loader.load(backend.library)
            # Fresh memory may still hold the right answer, from the series before.
            self.out = self.bias.new_full(shape, torch.nan)
        self.run = self._timed()
        if p["compile"]:
            self.run = torch.compile(self.run, dynamic=False)

    @contextmanager
    def mode(self) -> Iterator[None]:
        was_on = torch.backends.cudnn.benchmark
        torch.backends.cudnn.benchmark = True
        try:
            with torch.inference_mode():
                yield
        finally:
            torch.backends.cudnn.benchmark = was_on

    def call(self) -> Sequence[Tensor]:
        y = self.run()
        return (y if self.out is None else self.out,)

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        (y,) = results
        dtype = torch.float64 if self.device.type == "cuda" else torch.float32
        x, w = self._operands()
        y = y if self.residual is None else y.movedim(1, -1)
        pieces = self._beside_reference(y, x.to(dtype), w.to(dtype), ALPHA)
        errors = torch.stack([(got - wanted).square().sum() for got, wanted in pieces])
        mse = errors.sum() / y.numel()
        self.row["mse"] = float(mse) if mse.isfinite() else None

        x, w, alpha = self._as_multiplied(x, w, dtype)
        pieces = self._beside_reference(y, x.to(dtype), w.to(dtype), alpha)
        yield Comparison("the output", pieces, LIMIT, axes=("sample", "positions"))

    def columns(self) -> Row:
        """`mse` is against the result of the operands before they were quantised."""
        return self.row

    def _normal(
        self, shape: Sequence[int], deviation: float, generator: torch.Generator | None = None
    ) -> Tensor:
        values = torch.empty(shape, dtype=torch.bfloat16, device=self.device)
        return values.normal_(0, deviation, generator=generator)

    def _operands(self) -> tuple[Tensor, Tensor]:
        """All frames and the weights in bf16. They are drawn anew, so as not to count as memory."""
        p, generator = self.p, torch.Generator(self.device).manual_seed(1)
        x = [p["batch_size"], *self.sizes.inputs, p["in_channels"]]
        w = [p["out_channels"], *[p["kernel_size"]] * p["data_dim"], p["in_channels"]]
        return self._normal(x, DEVIATION, generator), self._normal(w, DEVIATION, generator)

    def _quantized(self, x: Tensor, w: Tensor) -> ConvCall:
        p = self.p
        frames: Operand
        weights: Operand
        alpha: float | Tensor = ALPHA
        if p["dtype"] == "fp8":
            (x, x_scale), (w, w_scale) = quantize_fp8(x), quantize_fp8(w)
            frames, weights, alpha = (x,), (w,), ALPHA * x_scale * w_scale
        else:
            frames, weights = quantize_nvfp4(x), quantize_nvfp4(w)
        cached = None
        if count := p["cached_frames"]:
            cached = tuple(part[:, :count].clone() for part in frames)
            frames = tuple(part[:, count:].clone() for part in frames)
        settings = (p["stride"], self.sizes.padding, p["dilation"], alpha, self.out)
        return ConvCall(p["dtype"], frames, weights, self.bias, cached, self.residual, *settings)

    def _as_multiplied(
        self, x: Tensor, w: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor, float]:
        """The values that the quantised operands stand for, and their alpha."""
        call = self._quantized(x, w)
        frames = [call.x] if call.cached is None else [call.cached, call.x]
        x = torch.cat([reference.decode(part, dtype) for part in frames], 1)
        return x, reference.decode(call.w, dtype), float(call.alpha)

    def _timed(self) -> Run:
        p, (x, w) = self.p, self._operands()
        call = self._quantized(x, w)
        if self.backend.library:
            self.row["variant"] = native_plans(call)[0]
        if p["time_quantize"]:
            return lambda: self._bound(self._quantized(x, w))()
        return self._bound(call._replace(alpha=float(call.alpha)))

    def _bound(self, call: ConvCall) -> Run:
        """The backend's function with its arguments at hand, as a model would have them."""
        form, fast = implementation("conv", self.backend.name), self.p["fast_accum"]
        return lambda: form(call, fast)

    def _beside_reference(
        self, y: Tensor, x: Tensor, w: Tensor, alpha: float
    ) -> Iterator[tuple[Tensor, Tensor]]:
        p = self.p
        stride, dilation = ([p[name]] * p["data_dim"] for name in ("stride", "dilation"))
        sums = reference.sums(x, w, stride, self.sizes.padding, dilation)
        expected = (alpha * piece + self.bias for piece in sums)
        if self.residual is not None:
            residual = self.residual.movedim(1, -1)
            expected = (piece + part for part, piece in beside(residual, expected, 1))
        for got, wanted in beside(y, expected, 1):
            yield got.flatten(1, -2), wanted.flatten(1, -2)


class NativeBench(ConvBench):
    """Through the public op."""

    def _bound(self, call: ConvCall) -> Run:
        fast, name = self.p["fast_accum"], self.backend.name
        _, x, w, bias, cached, residual, stride, padding, dilation, alpha, out = call
        if call.format == "nvfp4":
            x_pair, w_pair = (x[0], x[1]), (w[0], w[1])
            cached_pair = None if cached is None else (cached[0], cached[1])
            return lambda: nvfp4_conv(
                x_pair, w_pair, bias, cached_frames=cached_pair, residual=residual, stride=stride,
                padding=padding, dilation=dilation, alpha=alpha, out=out, backend=name,
            )  # fmt: skip
        values, weights, earlier = x[0], w[0], None if cached is None else cached[0]
        return lambda: fp8_conv(
            values, weights, bias, cached_frames=earlier, residual=residual, stride=stride,
            padding=padding, dilation=dilation, alpha=alpha, fast_accum=fast, out=out,
            backend=name,
        )  # fmt: skip


class RawBench(ConvBench):
    """Through the registered op alone."""

    def _bound(self, call: ConvCall) -> Run:
        op, arguments = native_op(call.format), native_arguments(call, self.p["fast_accum"])
        return lambda: op(*arguments)


class CudnnBench(ConvBench):
    """Only the sums are timed, and nothing is quantised.

    `time_quantize` and `fast_accum` change nothing here: those rows are there to compare with.
    """

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        y = finish(results[0].movedim(1, -1), ALPHA, self.bias, self.residual)
        return super().check((y,), may_call)

    def _as_multiplied(
        self, x: Tensor, w: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor, float]:
        return x, w, ALPHA

    def _timed(self) -> Run:
        p, (x, w) = self.p, self._operands()
        conv = F.conv3d if p["data_dim"] == 3 else F.conv2d
        views = x.movedim(-1, 1), w.movedim(-1, 1)  # PyTorch's channels-last format
        return partial(conv, *views, None, p["stride"], self.sizes.padding, p["dilation"])
