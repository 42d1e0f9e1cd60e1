"""Turns a convolution's shapes and dtypes into the kernels that `native_tiled` launches."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sweep.ops.dispatch.availability import shared_bytes
from sweep.ops.dispatch.operands import aligned, in_fp32
from sweep.ops.loading import loader
from sweep.ops.loading.library import Constants
from sweep.ops.long_conv.geometry import Window
from sweep.ops.long_conv.kernels import Gradients, LongConv, gradients_by_convolving
from sweep.ops.long_conv.tiled.convolution import ROW_GRADIENTS, ROWS, Convolution, Step
from sweep.ops.long_conv.tiled.schedule import ColumnPass, Longest, longest_transforms, schedule

VALUES = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}

_POINTS = {torch.float32: "complex", torch.bfloat16: "bcomplex"}
# A thread takes two columns up to this length. Past it, their registers cost more than they save.
_LONGEST_PAIRED = {torch.float32: 96, torch.bfloat16: 192}


class Dtypes(NamedTuple):
    signal: torch.dtype
    filter: torch.dtype
    result: torch.dtype
    between: torch.dtype = torch.float32  # of the data between passes


def convolve(
    u: Tensor, h: Tensor, shortcut: Tensor | None, window: Window, dtype: torch.dtype
) -> Tensor:
    """`LongConv.convolve`, for a window of u's extents. Transforms are in fp32."""
    u, h = _readable(u), _readable(h)
    if shortcut is not None:
        shortcut = in_fp32(shortcut)
    dtypes = Dtypes(u.dtype, h.dtype, dtype if dtype in VALUES else torch.float32)
    y = u.new_empty((*u.shape[:2], *window.extents), dtype=dtypes.result)
    _loaded(u.shape[2:], h.shape[2:], window, dtypes, u.device).convolve(y, u, h, shortcut)
    return y.to(dtype)


def gradients(
    grad: Tensor,
    u: Tensor,
    h: Tensor,
    shortcut: Tensor | None,
    window: Window,
    needed: Sequence[bool],
) -> Gradients:
    """`LongConv.gradients`."""
    if not (needed[1] or needed[2]):
        return gradients_by_convolving(convolve, grad, u, h, shortcut, window, needed)
    grad, u, h = _readable(grad), _readable(u), _readable(h)
    grad_u, grad_h = torch.empty_like(u), torch.empty_like(h)
    dtypes = Dtypes(u.dtype, h.dtype, grad.dtype)
    convolution = _loaded(u.shape[2:], h.shape[2:], window, dtypes, u.device, True)
    convolution.differentiate(
        (grad_u, grad_h), grad, u, h, None if shortcut is None else in_fp32(shortcut)
    )
    return grad_u, grad_h, window.center_of(grad_h).sum(0) if needed[2] else None


@functools.lru_cache(maxsize=1024)
def _loaded(
    extents: torch.Size,
    taps: torch.Size,
    window: Window,
    dtypes: Dtypes,
    device: torch.device,
    backward: bool = False,
) -> Convolution:
    convolution = plan(extents, taps, taps, window, dtypes, device, backward)
    loader.load_together(convolution.binaries)
    return convolution


def plan(
    extents: tuple[int, ...],
    taps: tuple[int, ...],
    filter_shape: tuple[int, ...],
    window: Window,
    dtypes: Dtypes,
    device: torch.device,
    backward: bool = False,
) -> Convolution:
    """Compiles nothing. A filter of `filter_shape` may have zeros after its taps."""
    passes = schedule(extents, taps, window, _longest(device, backward), filter_shape)
    columns = passes.columns
    between = dtypes.between if columns else torch.float32
    layouts = (
        (extents, [(column.signal_run, 0) for column in columns]),
        (filter_shape, [(column.filter_run, 0) for column in columns]),
        (window.extents, [(column.result_run, column.start) for column in columns]),
    )
    signal, filter_, result = (
        _steps(columns, *layout, dtype, between, backward)
        for layout, dtype in zip(layouts, dtypes[:3], strict=True)
    )
    kinds = [_POINTS[between] if columns else VALUES[dtype] for dtype in dtypes[:3]]
    rows: Constants = (("length", passes.length), *zip(Dtypes._fields[:3], kinds, strict=True))
    center = sum(
        start * math.prod(filter_shape[axis + 1 :]) for axis, start in enumerate(window.starts)
    )
    most_values = max((math.prod(step.plane) for step in signal + filter_ + result), default=0)
    return Convolution(
        passes,
        between,
        center,
        signal,
        filter_,
        result,
        rows,
        most_bytes=most_values * between.itemsize,
        rows_library=ROW_GRADIENTS if backward else ROWS,
    )


def _sizes(window: Window, taps: Sequence[int], device: torch.device) -> Sequence[int]:
    passes = schedule(window.extents, taps, window, _longest(device))
    return [*(column.length for column in passes.columns), passes.length]


def _longest(device: torch.device, backward: bool = False) -> Longest:
    return longest_transforms(shared_bytes(device), 3 if backward else 2)


def _steps(
    columns: Sequence[ColumnPass],
    shape: Sequence[int],
    runs_and_starts: Sequence[tuple[int, int]],
    dtype: torch.dtype,
    between: torch.dtype,
    backward: bool,
) -> tuple[Step, ...]:
    """The passes over an operand of this shape and dtype."""
    steps = []
    outer, slab = VALUES[dtype], math.prod(shape)
    for column, (run, start) in zip(columns, runs_and_starts, strict=True):
        width = column.parts * run
        paired = column.length <= _LONGEST_PAIRED[between] and math.gcd(width, slab, start) % 2 == 0
        constants = (
            ("length", column.length),
            ("outer", outer),
            ("inner", _POINTS[between]),
            ("placed", int(backward and start > 0)),
            ("together", 2 if paired else 1),
        )
        steps.append(Step(constants, (column.slabs, column.length, width, 2), run, start))
        outer, slab = _POINTS[between], width
    return tuple(steps)


def _readable(tensor: Tensor) -> Tensor:
    return aligned((tensor if tensor.dtype in VALUES else tensor.float()).contiguous())


TILED = LongConv(convolve=convolve, gradients=gradients, sizes=_sizes)
