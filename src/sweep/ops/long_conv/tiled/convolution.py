"""Launches the passes of `native_tiled`, with their scratch memory."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from sweep.ops.dispatch.availability import multiprocessors
from sweep.ops.loading import loader
from sweep.ops.loading.library import Constants
from sweep.ops.long_conv.tiled.schedule import Schedule

# The most that one pass writes of an operand, unless one channel needs more.
GROUP_BYTES = 1 << 29

# With fewer points for each multiprocessor, a batch is cut into groups that each sum their own.
_LEAST_POINTS = 6144

_COLUMNS = "long_conv/tiled/columns"
ROWS, ROW_GRADIENTS = "long_conv/tiled/rows", "long_conv/tiled/row_gradients"


class Step(NamedTuple):
    """A pass over columns, as one operand takes it."""

    constants: Constants
    plane: tuple[int, int, int, int]  # the shape of a plane's transformed side
    run: int
    start: int  # where the operand's values lie in a slab


@dataclass(frozen=True)
class Convolution:
    """All that follows from the shapes and dtypes of a plane. Its operands are contiguous."""

    passes: Schedule
    between: torch.dtype  # of the data between passes, and of a spectrum
    center: int  # where in a filter's plane the shortcut belongs
    signal_steps: tuple[Step, ...]
    filter_steps: tuple[Step, ...]
    result_steps: tuple[Step, ...]
    rows: Constants
    most_bytes: int  # that a pass writes for a plane
    rows_library: str  # ROWS, or ROW_GRADIENTS for `differentiate`

    @property
    def binaries(self) -> list[tuple[str, Constants]]:
        """The libraries and specialisations that it launches."""
        steps = self.signal_steps + self.filter_steps + self.result_steps
        return [(self.rows_library, self.rows), *((_COLUMNS, step.constants) for step in steps)]

    def convolve(self, y: Tensor, u: Tensor, h: Tensor, shortcut: Tensor | None) -> None:
        """Write the convolution of `u` and `h` into `y`, which may be `u`. The shortcut is fp32."""
        batch, channels = u.shape[:2]
        if batch == h.shape[0]:
            for first, count in self._groups(batch, channels):
                self._convolve_group(y, u, h, shortcut, first, count)
            return
        # It pays to finish the transform of a shared filter only once.
        for first, count in self._groups(batch, channels):
            spectrum = self._empty_spectrum(h, count)
            self._transform_filter(spectrum, h, shortcut, first)
            self._multiply_group(y, u, spectrum, first)
            del spectrum

    def spectrum(self, h: Tensor, shortcut: Tensor | None) -> Tensor:
        """The transform of a filter of `[1, C, *K]`, for `multiply`."""
        spectrum = self._empty_spectrum(h, h.size(1))
        for first, count in self._groups(1, h.size(1)):
            self._transform_filter(spectrum.narrow(1, first, count), h, shortcut, first)
        return spectrum

    def multiply(self, y: Tensor, u: Tensor, spectrum: Tensor) -> None:
        """`convolve`, with a filter that has been transformed."""
        for first, count in self._groups(u.size(0), u.size(1)):
            self._multiply_group(y, u, spectrum.narrow(1, first, count), first)

    def differentiate(
        self,
        gradients: tuple[Tensor, Tensor],
        grad: Tensor,
        u: Tensor,
        h: Tensor,
        shortcut: Tensor | None,
    ) -> None:
        """Write the gradients of `u` and `h`. The first may take the place of `grad`."""
        for first, count in self._groups(u.size(0), u.size(1)):
            self._differentiate_group(gradients, grad, u, h, shortcut, first, count)

    def _groups(self, batch: int, channels: int) -> list[tuple[int, int]]:
        """The first channel and the size of each group to work on, all about equal."""
        needed = batch * self.most_bytes
        if needed * channels <= GROUP_BYTES:
            return [(0, channels)]
        size = math.ceil(channels / math.ceil(channels / max(1, GROUP_BYTES // needed)))
        return [(first, min(size, channels - first)) for first in range(0, channels, size)]

    def _convolve_group(
        self, y: Tensor, u: Tensor, h: Tensor, shortcut: Tensor | None, first: int, count: int
    ) -> None:
        planes, signal, channel, batch = [], u, first, u.shape[0]
        for step, filter_step in zip(self.signal_steps, self.filter_steps, strict=True):
            inner = u.new_empty((batch, count, *step.plane), dtype=self.between)
            filter_inner = u.new_empty((batch, count, *filter_step.plane), dtype=self.between)
            if step.constants == filter_step.constants:
                both = loader.op(_COLUMNS, "transform_both", step.constants)
                runs = (step.run, filter_step.run)
                both(inner, signal, filter_inner, h, channel, *runs, shortcut, self.center)
            else:
                self._transform(inner, signal, step, channel, None)
                self._transform(filter_inner, h, filter_step, channel, shortcut)
            planes.append(inner)
            signal, h, channel, shortcut = inner, filter_inner, 0, None
        passes, data = self.passes, _room(y, planes)
        convolve = loader.op(ROWS, "convolve_rows", self.rows)
        convolve(data, signal, h, passes.rows, passes.start, self._scale, shortcut, self.center)
        del signal, h
        self._invert(y, data, planes, self.result_steps, first)

    def _multiply_group(self, y: Tensor, u: Tensor, spectrum: Tensor, first: int) -> None:
        planes = self._transformed(u, self.signal_steps, first, spectrum.size(1), None)
        signal = planes[-1] if planes else u
        data = _room(y, planes)
        multiply = loader.op(ROWS, "multiply_rows", self.rows)
        multiply(data, signal, spectrum, self.passes.rows, self.passes.start)
        self._invert(y, data, planes, self.result_steps, first)

    def _differentiate_group(
        self,
        gradients: tuple[Tensor, Tensor],
        grad: Tensor,
        u: Tensor,
        h: Tensor,
        shortcut: Tensor | None,
        first: int,
        count: int,
    ) -> None:
        grad_u, grad_h = gradients
        grads = self._transformed(grad, self.result_steps, first, count, None)
        taps = self._transformed(h, self.filter_steps, first, count, shortcut)
        if grads:
            u = self._transformed(u, self.signal_steps, first, count, None)[-1]
            grad, h, shortcut = grads[-1], taps[-1], None
        of_u, of_h = _room(grad_u, grads), _room(grad_h, taps)
        group_size = self._group_size(u, count) if len(h) == 1 else 1
        groups = math.ceil(len(u) / group_size)
        parts = of_h if groups == len(h) else of_h.new_empty((groups, *of_h.shape[1:]))
        settings = (self.passes.rows, self.passes.start, self._scale, shortcut, self.center)
        differentiate = loader.op(ROW_GRADIENTS, "differentiate_rows", self.rows)
        differentiate(of_u, parts, grad, u, h, *settings, group_size)
        if parts is not of_h:
            torch.sum(parts, 0, keepdim=True, out=of_h)
        self._invert(grad_u, of_u, grads, self.signal_steps, first)
        self._invert(grad_h, of_h, taps, self.filter_steps, first)

    def _group_size(self, u: Tensor, channels: int) -> int:
        """How many samples a block goes through."""
        wanted = multiprocessors(u.device) * _LEAST_POINTS
        groups = min(math.ceil(wanted / (channels * self.passes.points)), 4096)
        return math.ceil(len(u) / groups)

    def _transform_filter(
        self, spectrum: Tensor, h: Tensor, shortcut: Tensor | None, first: int
    ) -> None:
        if self.filter_steps:
            h = self._transformed(h, self.filter_steps, first, spectrum.size(1), shortcut)[-1]
            shortcut = None
        transform = loader.op(ROWS, "transform_rows", self.rows)
        transform(spectrum, h, self.passes.rows, self._scale, shortcut, self.center)

    def _transformed(
        self, data: Tensor, steps: tuple[Step, ...], first: int, count: int, shortcut: Tensor | None
    ) -> list[Tensor]:
        """What each pass over columns gives."""
        planes = []
        for step in steps:
            planes.append(self._empty_planes(data, count, step))
            self._transform(planes[-1], data, step, first, shortcut)
            data, first, shortcut = planes[-1], 0, None
        return planes

    def _transform(
        self, inner: Tensor, outer: Tensor, step: Step, first: int, shortcut: Tensor | None
    ) -> None:
        transform = loader.op(_COLUMNS, "transform_columns", step.constants)
        transform(inner, outer, first, step.run, step.start, shortcut, self.center)

    def _invert(
        self, y: Tensor, data: Tensor, planes: list[Tensor], steps: tuple[Step, ...], first: int
    ) -> None:
        """The passes over columns in reverse, from `data` into `y`."""
        for step in reversed(steps):
            outer = _room(y, planes)
            invert = loader.op(_COLUMNS, "invert_columns", step.constants)
            invert(outer, data, first if outer is y else 0, step.run, step.start)
            data = outer

    def _empty_planes(self, like: Tensor, count: int, step: Step) -> Tensor:
        return like.new_empty((like.size(0), count, *step.plane), dtype=self.between)

    def _empty_spectrum(self, h: Tensor, channels: int) -> Tensor:
        return h.new_empty((1, channels, self.passes.points, 2), dtype=self.between)

    @property
    def _scale(self) -> float:
        return 1 / self.passes.points


def _room(whole: Tensor, planes: list[Tensor]) -> Tensor:
    """On the way back a pass writes where the same pass read, and the last one into `whole`."""
    return planes.pop() if planes else whole
