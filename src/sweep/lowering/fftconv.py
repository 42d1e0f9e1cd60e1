"""Finds a linear convolution that is spelt as transforms, and puts the op `fftconv` in its place.

For R values and K taps, a transform of size n gives the op's result if the crop keeps R values from
s = K // 2, or in 1D from s = 0, and nothing wraps round onto those: n >= R + K - 1 - s.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import torch
from torch import Tensor
from torch.fx import Node

from sweep.backends import FAMILIES
from sweep.lowering.crops import Crop, crops
from sweep.lowering.replacements import convolve
from sweep.lowering.spectra import INVERSE, Transform, factors, read_transform
from sweep.lowering.tally import Skip
from sweep.lowering.trace import CASTS, Trace, axis_order, example_size, holds, input_of, name_of
from sweep.ops.dispatch.selection import choice_for_call
from sweep.ops.long_conv.geometry import filter_center
from sweep.ops.long_conv.op import call_settings

_HALVES = (torch.bfloat16, torch.float16)
_CHAIN = "auto"


@dataclass(frozen=True)
class _Match:
    signal: Transform
    filter: Transform
    crop: Crop
    causal: bool


def is_candidate(node: Node) -> bool:
    return name_of(node) in INVERSE


def rewrite(trace: Trace, node: Node) -> None:
    *spectra, product = factors(node)
    inverse, *forwards = (read_transform(trace, one) for one in (node, *spectra))
    _check_transforms(trace, inverse, forwards)
    axes = _channels_first(inverse, trace.tensor(node).ndim)
    match = _match(trace, inverse, forwards, axes)

    # Casts to fp32 and back are the transforms' need. The kernels read and write 16 bits.
    readers = [_reader(trace, transform) for transform in (match.signal, match.filter)]
    u, h = (trace.tensor(input_of(reader)) for reader in readers)
    last = match.crop.nodes[-1]
    result = _cast_back(trace, last, u.dtype) or last
    y = trace.tensor(result)
    nodes = [n for n in (*readers, *spectra, *product, node, *match.crop.nodes) if n is not result]
    trace.check_chain(nodes, result)
    backend = _backend(y, _shape(u, axes), _shape(h, axes), match.causal)
    settings = (axes, match.causal, backend, y.dtype, axis_order(y))

    # A copy keeps each operand as its transform saw it. Inductor drops it where nothing writes.
    copies = [trace.add(r, input_of(r), torch.clone, input_of(r)) for r in readers]
    trace.replace(result, trace.add(result, result, convolve, *copies, *settings), nodes)


def _check_transforms(trace: Trace, inverse: Transform, forwards: Sequence[Transform]) -> None:
    y = trace.tensor(inverse.node)
    for forward in forwards:
        sizes = zip(forward.sizes, inverse.sizes, strict=True)
        if forward.axes != inverse.axes or not all(holds(ours == theirs) for ours, theirs in sizes):
            raise Skip("the transforms differ in their axes or sizes")
        spectrum, source = trace.tensor(forward.node), trace.tensor(forward.source)
        if spectrum.dtype != torch.complex64 or not source.is_floating_point():
            raise Skip("it is not an fp32 transform of floating operands")
        if source.device != y.device:
            raise Skip("it spans devices")


def _channels_first(inverse: Transform, ndim: int) -> tuple[int, ...]:
    """The axes in the op's order: the batch, the channels and the extents."""
    extents = sorted(axis + ndim for axis in inverse.axes)
    if len(extents) > 3 or ndim != len(extents) + 2:
        raise Skip("its axes are not a batch, channels and 1 to 3 extents")
    return (*(axis for axis in range(ndim) if axis not in extents), *extents)


def _shape(value: Tensor, axes: Sequence[int]) -> list[int]:
    """In the op's order, with the leading axes that broadcasting adds."""
    shape = (1,) * (len(axes) - value.ndim) + tuple(value.shape)
    return [shape[axis] for axis in axes]


def _match(
    trace: Trace, inverse: Transform, forwards: Sequence[Transform], axes: Sequence[int]
) -> _Match:
    """The first crop that gives the op's result, with either factor as the signal."""
    whole = _shape(trace.tensor(inverse.node), axes)
    reason = "it is circular, as nothing is cropped"
    for crop in crops(trace, inverse.node):
        kept = _shape(trace.tensor(crop.nodes[-1]), axes)
        reason = "the crop does not have the signal's shape"
        for signal, filter_ in permutations(forwards):
            u, h = (trace.tensor(transform.source) for transform in (signal, filter_))
            if u.ndim != len(axes) or not _equal(_shape(u, axes), kept):
                continue
            starts = [crop.starts[axis] for axis in axes[2:]]
            try:
                return _Match(signal, filter_, crop, _causal(whole, kept, _shape(h, axes), starts))
            except Skip as skip:
                reason = str(skip)
    raise Skip(reason)


def _causal(
    whole: Sequence[int], u: Sequence[int], h: Sequence[int], starts: Sequence[int]
) -> bool:
    """Which of the op's two crops this is, from the shapes of the inverse and the operands."""
    if not _equal(u[:2], whole[:2]) or not holds(h[1] == u[1]):
        raise Skip("the filter is not one for each channel")
    axes = zip(whole[2:], u[2:], h[2:], starts, strict=True)
    if not all(holds(size >= extent + taps - 1 - start) for size, extent, taps, start in axes):
        raise Skip("it wraps round onto the values that are kept")
    for causal in (False, True) if len(starts) == 1 else (False,):
        if _equal(starts, [filter_center(taps, causal) for taps in h[2:]]):
            return causal
    raise Skip("the crop is shifted")


def _equal(first: Sequence[int], second: Sequence[int]) -> bool:
    return all(holds(a == b) for a, b in zip(first, second, strict=True))


def _reader(trace: Trace, transform: Transform) -> Node:
    """The node that first reads an operand: its cast from 16 bits, or else its transform."""
    cast = transform.source
    if name_of(cast) in CASTS and len(cast.users) == 1:
        narrow, wide = trace.tensor(input_of(cast)), trace.tensor(cast)
        if narrow.dtype in _HALVES and wide.dtype == torch.float32 and narrow.device == wide.device:
            return cast
    return transform.node


def _cast_back(trace: Trace, crop: Node, dtype: torch.dtype) -> Node | None:
    """The cast to the signal's 16 bits, where that is all that the crop is for."""
    casts = [user for user in crop.users if name_of(user) in CASTS and input_of(user) is crop]
    if dtype not in _HALVES or not len(casts) == len(crop.users) == 1:
        return None
    y = trace.tensor(casts[0])
    return casts[0] if (y.dtype, y.device) == (dtype, trace.tensor(crop).device) else None


def _backend(y: Tensor, u: Sequence[int], h: Sequence[int], causal: bool) -> str:
    """The backend that the chain gives. Where its choice rests on symbolic sizes, the chain."""
    u_shape, h_shape = (torch.Size(map(example_size, shape)) for shape in (u, h))
    settings = call_settings(u_shape, h_shape, causal, y.requires_grad)
    choice = choice_for_call("fftconv", _CHAIN, y.device, y.dtype, u_shape[2:], **settings)
    if choice.backend is None or FAMILIES["fftconv"][choice.backend].is_pytorch:
        raise Skip(f"no kernel takes it ({choice.detail})")
    is_static = all(isinstance(size, int) for size in (*u[1:], *h))
    return choice.backend if is_static else _CHAIN
