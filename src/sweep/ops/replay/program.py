"""Turns a recording into the words that csrc/replay reads, with one workspace for temporaries."""

import enum
import itertools
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sweep.core.units import rounded_up
from sweep.ops.replay.recording import Call, Layout, Recording, Unrepeatable, View

_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_OPERAND_ALIGNMENT = 16  # the most that the kernels need, so the most that Python may have tested
_BUFFER_ALIGNMENT = 512  # as torch's allocator gives it
_serial_numbers = itertools.count(1)


class _Kind(enum.IntEnum):
    WORD = 0
    TENSOR = 1
    PRESENT = 2
    LIST = 3


class Program(NamedTuple):
    words: Tensor
    serial: int  # tells its CUDA graphs from others'; 0 if no graph can hold its calls
    shape: tuple[int, ...]  # of the result
    dtype: torch.dtype
    workspace_bytes: int


def program_of(recording: Recording, result: Tensor) -> Program:
    """Raises Unrepeatable."""
    if recording.obstacle is not None:
        raise Unrepeatable(recording.obstacle)
    buffers, calls, count = recording.buffers, recording.calls, recording.operands
    own = recording.view_of(result).buffer
    if own < count or buffers[own].layout != Layout.of(result) or not result.is_contiguous():
        raise Unrepeatable("its result is not one whole new tensor")

    uses: dict[int, list[int]] = {}
    for index, call in enumerate(calls):
        for view in _views_in(call.arguments):
            uses.setdefault(view.buffer, []).append(index)
    if own not in uses:
        raise Unrepeatable("no op writes its result")
    sizes = {b: rounded_up(buffers[b].layout.bytes, _BUFFER_ALIGNMENT) for b in uses}
    offsets = packed({b: size for b, size in sizes.items() if b >= count and b != own}, uses)

    whole = {buffer: number for number, buffer in enumerate([*range(count), own])}
    numbers = {View(buffer, 0, buffers[buffer].layout): n for buffer, n in whole.items()}
    views: list[list[int]] = []
    for view in _views_in([call.arguments for call in calls]):
        if view not in numbers:
            numbers[view] = count + 2 + len(views)
            place = (whole.get(view.buffer, count + 1), offsets.get(view.buffer, 0) + view.offset)
            views.append([*place, *_layout(view.layout)])
    operands = [
        [address % _OPERAND_ALIGNMENT == 0, *_layout(layout)] for address, layout in buffers[:count]
    ]
    # A graph may run on any stream, but cuBLAS's workspace belongs to one.
    fits_a_graph = all(call.op.namespace == "seqsweep" for call in calls)
    words = [*_list(operands), *_list(views), *_list([_call(call, numbers) for call in calls])]
    return Program(
        torch.tensor(words, dtype=torch.int64, device="cpu"),
        next(_serial_numbers) if fits_a_graph else 0,
        tuple(result.shape),
        result.dtype,
        max((offset + sizes[buffer] for buffer, offset in offsets.items()), default=0),
    )


def packed(sizes: Mapping[int, int], uses: Mapping[int, Sequence[int]]) -> dict[int, int]:
    """Each buffer's offset. Two share memory only if one's last use is before the other's first."""
    offsets: dict[int, int] = {}
    for buffer in sorted(sizes, key=sizes.__getitem__, reverse=True):
        first, last, offset = uses[buffer][0], uses[buffer][-1], 0
        for other in sorted(offsets, key=offsets.__getitem__):
            at_once = uses[other][0] <= last and first <= uses[other][-1]
            if at_once and offsets[other] < offset + sizes[buffer]:
                offset = max(offset, offsets[other] + sizes[other])
        offsets[buffer] = offset
    return offsets


def _views_in(value: Any) -> Iterator[View]:
    if isinstance(value, View):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _views_in(item)


def _list(items: Sequence[Sequence[int]]) -> list[int]:
    return [len(items), *(word for item in items for word in item)]


def _layout(layout: Layout) -> list[int]:
    if layout.dtype not in _DTYPES:
        raise Unrepeatable(f"it has a tensor of {layout.dtype}")
    return [_DTYPES.index(layout.dtype), len(layout.shape), *layout.shape, *layout.strides]


def _text(text: str) -> list[int]:
    count = len(text) // 8 + 1
    return [count, *struct.unpack(f"{count}q", text.encode().ljust(8 * count, b"\0"))]


def _call(call: Call, numbers: Mapping[View, int]) -> list[int]:
    schema = call.op._schema
    pairs = zip(schema.arguments, call.arguments, strict=True)
    arguments = _list([_argument(each.real_type, value, numbers) for each, value in pairs])
    return [*_text(schema.name), *_text(schema.overload_name), len(schema.returns), *arguments]


def _argument(kind: Any, value: Any, numbers: Mapping[View, int]) -> list[int]:
    """In the stable ABI a number is its own bits, and an absent value is 0."""
    match kind.kind():
        case "TensorType":
            return [_Kind.TENSOR, numbers[value]]
        case "IntType" | "BoolType":
            return [_Kind.WORD, int(value)]
        case "FloatType":
            return [_Kind.WORD, *struct.unpack("q", struct.pack("d", value))]
        case "OptionalType" if value is None:
            return [_Kind.WORD, 0]
        case "OptionalType":
            return [_Kind.PRESENT, *_argument(kind.getElementType(), value, numbers)]
        case "ListType":
            items = [_argument(kind.getElementType(), item, numbers) for item in value]
            return [_Kind.LIST, *_list(items)]
    raise Unrepeatable(f"an op takes a {kind}")
