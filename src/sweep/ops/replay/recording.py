"""Watches a function allocate tensors and call ops that write into them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_aten = torch.ops.aten
_ALLOCATIONS = (_aten.new_empty, _aten.empty_like)
_COPIES = (_aten.to, _aten._to_copy, _aten.clone, _aten.contiguous, _aten.reshape)
# Of torch's own ops. Autocast leaves them alone, and the stable ABI can carry their arguments.
_WRITERS = (_aten.mm.out, _aten.copy_.default)


class Unrepeatable(Exception):
    """The function does something that a program cannot."""


class Layout(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: Tensor) -> "Layout":
        return cls(tensor.dtype, tuple(tensor.shape), tensor.stride())

    @property
    def bytes(self) -> int:
        """From its first value to the end of its last."""
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize if math.prod(self.shape) else 0


class Buffer(NamedTuple):
    """An operand, or a tensor that the function has allocated."""

    address: int
    layout: Layout


class View(NamedTuple):
    buffer: int
    offset: int  # in bytes
    layout: Layout


class Call(NamedTuple):
    op: Any
    arguments: list[Any]  # all of its schema's, with a View for each tensor


class Recording(TorchDispatchMode):
    """Holds no tensor and changes no result. `obstacle` is what rules out a replay, or None."""

    def __init__(self, operands: Sequence[Tensor]) -> None:
        super().__init__()
        self.operands = len(operands)
        self.buffers = [Buffer(each.data_ptr(), Layout.of(each)) for each in operands]
        self.calls: list[Call] = []
        self.obstacle: str | None = None
        spans = sorted((address, address + layout.bytes) for address, layout in self.buffers)
        if any(end > start for (_, end), (start, _) in itertools.pairwise(spans)):
            self.obstacle = "its operands overlap, so an address does not tell them apart"

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or the compiler would skip what other threads call meanwhile."""
        return True

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if self.obstacle is None:
            try:
                self._note(func, args, kwargs or {}, result)
            except Unrepeatable as error:
                self.obstacle = str(error)
        return result

    def view_of(self, tensor: Tensor) -> View:
        """Where the memory of a buffer has been used again, the later one has it."""
        start, layout = tensor.data_ptr(), Layout.of(tensor)
        for index, buffer in reversed(list(enumerate(self.buffers))):
            offset = start - buffer.address
            if layout.dtype == buffer.layout.dtype and 0 <= offset < buffer.layout.bytes:
                return View(index, offset, layout)
        raise Unrepeatable("it uses a tensor that is no operand, and that it has not allocated")

    def _note(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> None:
        if op in _WRITERS or (op.namespace == "seqsweep" and not op._schema.returns):
            self._note_call(op, args, kwargs)
        elif op.overloadpacket in _ALLOCATIONS:
            self._note_buffer(result, args[0])
        elif op.overloadpacket in _COPIES:
            if result.data_ptr() != args[0].data_ptr():
                self._note_buffer(result, args[0])
                self._note_call(_aten.copy_.default, (result.view(args[0].shape), args[0]), {})
        elif not op.is_view:
            raise Unrepeatable(f"it calls {op}")

    def _note_buffer(self, tensor: Tensor, like: Tensor) -> None:
        if tensor.device != like.device:
            raise Unrepeatable("it uses another device")
        self.buffers.append(Buffer(tensor.data_ptr(), Layout.of(tensor)))

    def _note_call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        schema = op._schema.arguments
        given = [
            *args,
            *(kwargs.get(each.name, each.default_value) for each in schema[len(args) :]),
        ]
        self.calls.append(Call(op, self._with_views(given)))

    def _with_views(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._with_views(item) for item in value]
        return self.view_of(value) if isinstance(value, Tensor) else value
