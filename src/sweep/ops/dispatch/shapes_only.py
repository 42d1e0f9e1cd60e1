"""Runs code on CPU tensors that have shapes and dtypes, but no memory.

Meta tensors would not do, since they have no autocast. Nor would fake ones: a layer does not use
its kernels where a weight is a subclass of Tensor.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn
from unittest.mock import patch

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode


class TooManyOperations(Exception):
    pass


@contextmanager
def shapes_only(most_operations: int, *, zero_scalars: bool = False) -> Iterator[None]:
    """An operation takes the same short time at any size.

    Reading a value raises, but with `zero_scalars` a single one is 0.
    """
    with (
        _ShapesOnly(most_operations, zero_scalars),
        # These go past the dispatcher. With them a user's layer could store values that are none.
        patch.multiple(Tensor, numpy=_refuse, tolist=_refuse),
        patch.object(torch, "save", _refuse),
    ):
        yield


def _refuse(*_: object, **__: object) -> NoReturn:
    raise RuntimeError("the tensors of a rehearsal have no values")


class _ShapesOnly(TorchDispatchMode):
    def __init__(self, most_operations: int, zero_scalars: bool) -> None:
        super().__init__()
        self._left = most_operations
        self._zero_scalars = zero_scalars

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if body := _body_of(func):
            with self:
                return func._op_dk(body, *args, **kwargs)
        self._left -= 1
        if self._left < 0:
            raise TooManyOperations
        if self._zero_scalars and func is torch.ops.aten._local_scalar_dense.default:
            return 0
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if func._schema.is_mutable and "out" in kwargs:
            return kwargs["out"]
        if func._schema.is_mutable and func._opname.endswith("_"):
            return args[0]
        return _made(_result(func, _described(args), _described([*kwargs.items()])), _hollow)


class _Layout(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype


class _Scalar(NamedTuple):
    """As keys 1, 1.0 and True are equal, but they give results of different dtypes."""

    value: float
    kind: type


@functools.cache
def _body_of(func: Any) -> DispatchKey | None:
    """Where an op is written in terms of others. On meta, a custom op would skip its body."""
    is_ours = func.namespace == "seqsweep"
    key = (
        DispatchKey.CompositeExplicitAutograd if is_ours else DispatchKey.CompositeImplicitAutograd
    )
    return key if func.has_kernel_for_dispatch_key(key) else None


@functools.lru_cache(maxsize=4096)
def _result(func: Any, args: Any, kwargs: Any) -> Any:
    named = dict(_made(kwargs, _on_meta))
    if any(argument.name == "device" for argument in func._schema.arguments):
        named["device"] = torch.device("meta")
    return _described(func(*_made(args, _on_meta), **named))


def _described(value: Any) -> Any:
    if isinstance(value, Tensor):
        return _Layout(value.shape, value.stride(), value.dtype)
    if isinstance(value, bool | float):
        return _Scalar(value, type(value))
    return tuple(map(_described, value)) if isinstance(value, list | tuple) else value


def _made(value: Any, make: Callable[[_Layout], Tensor]) -> Any:
    if isinstance(value, _Layout):
        return make(value)
    if isinstance(value, _Scalar):
        return value.value
    return tuple(_made(part, make) for part in value) if isinstance(value, tuple) else value


def _on_meta(layout: _Layout) -> Tensor:
    return torch.empty_strided(layout.shape, layout.strides, dtype=layout.dtype, device="meta")


def _hollow(layout: _Layout) -> Tensor:
    size = _on_meta(layout).untyped_storage().nbytes()
    storage = torch._C._construct_storage_from_data_pointer(0, torch.device("cpu"), size)
    return torch.empty(0, dtype=layout.dtype).set_(storage, 0, layout.shape, layout.strides)
