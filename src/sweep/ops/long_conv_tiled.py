"""fftconv's backend `native_tiled`: passes of transforms that each run inside a block."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from sweep.ops import loader
from sweep.ops.library import Constants
from sweep.ops.long_conv_kernels import Window
from sweep.ops.tiled_schedule import Longest, Schedule, longest_transforms, schedule

# The most that one pass writes, unless one channel needs more. Three such tensors exist at once.
GROUP_BYTES = 1 << 29

VALUES = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}

_COLUMNS, _ROWS = "tiled_columns", "tiled_rows"
_POINT_BYTES = 8


class Dtypes(NamedTuple):
    signal: torch.dtype
    filter: torch.dtype
    result: torch.dtype


class _Step(NamedTuple):
    """A pass over columns, as one operand takes it."""

    constants: Constants
    plane: tuple[int, int, int, int]  # the shape of a plane's transformed side
    run: int


@dataclass(frozen=True)
class Convolution:
    """All that follows from the shapes and dtypes of a plane. Its operands are contiguous."""

    passes: Schedule
    window: Window
    dtype: torch.dtype  # of the result
    center: int  # where in a filter's plane the shortcut belongs
    signal_steps: tuple[_Step, ...]
    filter_steps: tuple[_Step, ...]
    result_steps: tuple[_Step, ...]
    rows: Constants
    most_points: int  # that a pass writes for a plane

    @property
    def binaries(self) -> list[tuple[str, Constants]]:
        """The libraries and specialisations that it launches."""
        steps = self.signal_steps + self.filter_steps + self.result_steps
        return [(_ROWS, self.rows), *((_COLUMNS, step.constants) for step in steps)]

    def __call__(self, u: Tensor, h: Tensor, shortcut: Tensor | None) -> Tensor:
        """Convolve `u` with the filter `h`, whose shortcut is fp32."""
        y = self._empty_result(u)
        shared = h.shape[0] < u.shape[0]
        for group in self._groups(u.shape[0], u.shape[1]):
            if shared:  # It pays to finish its transform only once.
                spectrum = self._empty_spectrum(h, len(group))
                self._transform_filter(spectrum, h, shortcut, group)
                self._convolve_group(y, u, group, "multiply_rows", spectrum)
                del spectrum
            else:
                self._convolve_group(
                    y, u, group, "convolve_rows", *self._filter_rows(h, shortcut, group)
                )
        return y

    def spectrum(self, h: Tensor, shortcut: Tensor | None) -> Tensor:
        """The transform of a filter of `[1, C, *K]`, for `with_spectrum`."""
        spectrum = self._empty_spectrum(h, h.shape[1])
        for group in self._groups(1, h.shape[1]):
            self._transform_filter(spectrum[:, group.start : group.stop], h, shortcut, group)
        return spectrum

    def with_spectrum(self, u: Tensor, spectrum: Tensor) -> Tensor:
        """Convolve `u` with a filter that has been transformed."""
        y = self._empty_result(u)
        for group in self._groups(u.shape[0], u.shape[1]):
            part = spectrum[:, group.start : group.stop]
            self._convolve_group(y, u, group, "multiply_rows", part)
        return y

    def _empty_result(self, u: Tensor) -> Tensor:
        return u.new_empty((u.shape[0], u.shape[1], *self.window.extents), dtype=self.dtype)

    def _empty_spectrum(self, h: Tensor, channels: int) -> Tensor:
        return h.new_empty((1, channels, self.passes.points, 2), dtype=torch.float32)

    def _groups(self, batch: int, channels: int) -> list[range]:
        """Channels to work on together, in groups of about equal size."""
        every = range(channels)
        if not self.signal_steps:
            return [every]
        most = max(1, GROUP_BYTES // (_POINT_BYTES * batch * self.most_points))
        size = math.ceil(channels / math.ceil(channels / most))
        return [every[first : first + size] for first in every[::size]]

    def _transform_filter(
        self, spectrum: Tensor, h: Tensor, shortcut: Tensor | None, group: range
    ) -> None:
        rows, *rest = self._filter_rows(h, shortcut, group)
        loader.op(_ROWS, "transform_rows", self.rows)(spectrum, rows, self.passes.rows, *rest)

    def _filter_rows(
        self, h: Tensor, shortcut: Tensor | None, group: range
    ) -> tuple[Tensor, float, Tensor | None, int]:
        """The middle pass's filter, with its scale, and the shortcut if that is still to add."""
        scale = 1 / self.passes.points
        if not self.filter_steps:
            return h, scale, shortcut, self.center
        return (
            _transform_columns(h, self.filter_steps, group, shortcut, self.center),
            scale,
            None,
            0,
        )

    def _convolve_group(
        self, y: Tensor, u: Tensor, group: range, middle: str, h: Tensor, *rest: object
    ) -> None:
        """`middle` names the op over rows, which takes `h` and the `rest`."""
        passes, steps = self.passes, self.result_steps
        signal = _transform_columns(u, self.signal_steps, group, None, 0)
        data = _empty_planes(u, group, steps[-1]) if steps else y
        loader.op(_ROWS, middle, self.rows)(data, signal, h, passes.rows, passes.start, *rest)
        del signal
        for index in reversed(range(len(steps))):
            outer = _empty_planes(u, group, steps[index - 1]) if index else y
            invert = loader.op(_COLUMNS, "invert_columns", steps[index].constants)
            first = 0 if index else group.start
            invert(outer, data, first, steps[index].run, passes.columns[index].start)
            data = outer


def convolve(
    u: Tensor, h: Tensor, shortcut: Tensor | None, window: Window, dtype: torch.dtype
) -> Tensor:
    """The window of the convolution. Transforms are in fp32."""
    u, h = _readable(u), _readable(h)
    if shortcut is not None:
        shortcut = shortcut.float().contiguous()
    dtypes = Dtypes(u.dtype, h.dtype, dtype if dtype in VALUES else torch.float32)
    return _loaded(u.shape[2:], h.shape[2:], window, dtypes, u.device)(u, h, shortcut).to(dtype)


@functools.lru_cache(maxsize=1024)
def _loaded(
    extents: torch.Size, taps: torch.Size, window: Window, dtypes: Dtypes, device: torch.device
) -> Convolution:
    convolution = plan(extents, taps, taps, window, dtypes, device)
    loader.load_together(convolution.binaries)
    return convolution


def plan(
    extents: tuple[int, ...],
    taps: tuple[int, ...],
    filter_shape: tuple[int, ...],
    window: Window,
    dtypes: Dtypes,
    device: torch.device,
) -> Convolution:
    """Compiles nothing. A filter of `filter_shape` may have zeros after its taps."""
    passes = schedule(extents, taps, window, _longest(device), filter_shape)
    runs = (
        [column.signal_run for column in passes.columns],
        [column.filter_run for column in passes.columns],
        [column.result_run for column in passes.columns],
    )
    signal, filter_, result = (_steps(passes, *each) for each in zip(runs, dtypes, strict=True))
    every = signal + filter_ + result
    kinds = ["complex" if every else VALUES[dtype] for dtype in dtypes]
    rows: Constants = (("length", passes.length), *zip(Dtypes._fields, kinds, strict=True))
    center = sum(
        start * math.prod(filter_shape[axis + 1 :]) for axis, start in enumerate(window.starts)
    )
    most_points = max((math.prod(step.plane) // 2 for step in every), default=0)
    return Convolution(
        passes, window, dtypes.result, center, signal, filter_, result, rows, most_points
    )


def variant(
    extents: Sequence[int], taps: Sequence[int], window: Window, device: torch.device
) -> str:
    """The lengths of the passes, as in `64x96x2048`."""
    passes = schedule(extents, taps, window, _longest(device))
    return "x".join([*(str(column.length) for column in passes.columns), str(passes.length)])


def _longest(device: torch.device) -> Longest:
    card = torch.cuda.get_device_properties(device)
    return longest_transforms(card.shared_memory_per_block_optin)  # type: ignore[attr-defined]


def _steps(passes: Schedule, runs: list[int], dtype: torch.dtype) -> tuple[_Step, ...]:
    return tuple(
        _Step(
            (("length", column.length), ("outer", "complex" if index else VALUES[dtype])),
            (column.slabs, column.length, column.parts * run, 2),
            run,
        )
        for index, (column, run) in enumerate(zip(passes.columns, runs, strict=True))
    )


def _transform_columns(
    data: Tensor, steps: tuple[_Step, ...], group: range, shortcut: Tensor | None, center: int
) -> Tensor:
    first = group.start
    for step in steps:
        inner = _empty_planes(data, group, step)
        transform = loader.op(_COLUMNS, "transform_columns", step.constants)
        transform(inner, data, first, step.run, shortcut, center)
        data, first, shortcut = inner, 0, None
    return data


def _empty_planes(like: Tensor, group: range, step: _Step) -> Tensor:
    return like.new_empty((like.shape[0], len(group), *step.plane), dtype=torch.float32)


def _readable(tensor: Tensor) -> Tensor:
    return (tensor if tensor.dtype in VALUES else tensor.float()).contiguous()
