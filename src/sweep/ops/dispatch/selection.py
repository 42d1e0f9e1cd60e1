"""Picks the backend for a call of a layer or an op, by the rules that a sweep's plan uses."""

import functools
import math
import operator
import warnings
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sweep.backends import FAMILIES, Backend, BackendError, Choice, candidates, choose_backend
from sweep.backends.shared.decode import NO_STEP
from sweep.ops.dispatch.availability import describe, load_failure

DTYPE_NAMES = {
    torch.bfloat16: "bf16",
    torch.float16: "fp16",
    torch.float32: "fp32",
    torch.float64: "fp64",
}

Setting = int | str | bool | tuple[int, ...]


def check_requested(workload: str, requested: str) -> None:
    """Raise a ValueError unless `requested` names a backend or a chain that a layer can run."""
    for backend in candidates(workload, requested):
        _place(workload, backend)


def _place(workload: str, backend: Backend) -> str:
    if backend.implementation is None:
        raise ValueError(
            f"{workload}: {backend.name!r} is {backend.summary}, which only a sweep can run"
        )
    return backend.implementation


def compute_dtype(x: Tensor) -> torch.dtype:
    """The dtype in which a matrix product of `x` would run here."""
    kind = x.device.type
    if x.dtype != torch.float64 and kind != "meta" and torch.is_autocast_enabled(kind):
        return torch.get_autocast_dtype(kind)
    return x.dtype


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """Operations keep their operands' dtypes. The meta device has no autocast to turn off."""
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)


def needs_gradients(tensors: Iterable[Tensor | None]) -> bool:
    """Whether autograd would record an operation on these tensors, or they may have tangents."""
    if in_forward_mode():
        return True
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def in_forward_mode() -> bool:
    """Whether tensors may have tangents, which a compiled op would drop without a word."""
    return forward_ad._current_level >= 0


def needs_plain_pytorch() -> bool:
    """Whether forward mode or `torch.func` is at work. Only plain PyTorch has rules for them."""
    return in_forward_mode() or torch._C._are_functorch_transforms_active()


def choose(
    workload: str,
    requested: str,
    device: torch.device,
    dtype: torch.dtype,
    extents: Sequence[int],
    **settings: Setting,
) -> str:
    """The name of the backend to run. Under torch.compile it is fixed for each shape."""
    if torch.compiler.is_compiling():
        sizes = tuple(operator.index(extent) for extent in extents)
        settings = {name: _committed(value) for name, value in settings.items()}
        name: str = _choose_while_tracing(workload, requested, device, dtype, sizes, **settings)
        return name
    return _choose(workload, requested, device, dtype, extents, **settings)


def _committed(value: Setting) -> Setting:
    """Makes the compiler commit to the value of a symbolic size, or of a comparison of some."""
    if isinstance(value, tuple):
        return tuple(operator.index(size) for size in value)
    if isinstance(value, bool):
        return True if value else False  # noqa: SIM210 (bool() would stay symbolic)
    return value if isinstance(value, str) else operator.index(value)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _choose_while_tracing(
    workload: str,
    requested: str,
    device: torch.device,
    dtype: torch.dtype,
    extents: tuple[int, ...],
    **settings: Setting,
) -> str:
    return _choose(workload, requested, device, dtype, extents, **settings)


@functools.lru_cache(maxsize=4096)
def _choose(
    workload: str,
    requested: str,
    device: torch.device,
    dtype: torch.dtype,
    extents: Sequence[int],
    **settings: Setting,
) -> str:
    if settings.get("decode") and all(NO_STEP in b.limits for b in candidates(workload, requested)):
        requested = "auto"  # A layer that was trained on such a backend can still generate.
    choice = choice_for_call(workload, requested, device, dtype, extents, **settings)
    if choice.backend is None:
        raise BackendError(
            f"{workload} cannot run with backend={requested!r} on {device}. {choice.detail}",
            choice.status,
        )
    if choice.fallback is not None:
        warnings.warn(f"{workload} runs on {choice.backend}. {choice.detail}", stacklevel=1)
    return choice.backend


def choice_for_call(
    workload: str,
    requested: str,
    device: torch.device,
    dtype: torch.dtype,
    extents: Sequence[int],
    **settings: Setting,
) -> Choice:
    """All that `choose` finds out, for sizes that are plain numbers. It gives no warning."""
    if dtype not in DTYPE_NAMES:
        raise ValueError(f"{workload} runs in {', '.join(DTYPE_NAMES.values())}, not in {dtype}")
    params = {
        "dtype": DTYPE_NAMES[dtype],
        "data_dim": len(extents),
        "extents": tuple(extents),
        "resolution": max(extents),
        "seq_len": math.prod(extents),
        **settings,
    }
    return choose_backend(workload, requested, params, describe(device), load_failure)


def implementation(workload: str, backend: str) -> Any:
    """The object that the backend's record names. Its module is imported at the first use."""
    if torch.compiler.is_compiling():
        return getattr(_TRACED, _import_while_tracing(workload, backend))
    return _implementation(workload, backend)


@functools.cache
def _implementation(workload: str, backend: str) -> Any:
    return resolve_name(_place(workload, FAMILIES[workload][backend]))


# The compiler cannot trace an import, but it can read an attribute that one has just set.
_TRACED = SimpleNamespace()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _import_while_tracing(workload: str, backend: str) -> str:
    attribute = f"{workload}_{backend}"
    setattr(_TRACED, attribute, _implementation(workload, backend))
    return attribute
