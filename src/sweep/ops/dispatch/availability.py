"""What this process can run: its devices, and whether a backend loads."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import psutil
import torch

from sweep.backends import Backend
from sweep.core.device import GIB, Device, cpu_name, most_shared_bytes
from sweep.ops.loading import loader
from sweep.ops.loading.toolchain import BuildError

# For a card that is only described. It sets a launch's grid, and never a binary's constants.
_MULTIPROCESSORS = 132

_rehearsal_card: Device | None = None


def load_failure(backend: Backend) -> str | None:
    """Import the backend's modules and build its kernels. Return what went wrong, if anything."""
    imports = (*backend.imports, "triton") if backend.triton else tuple(backend.imports)
    failure = _load_failure(imports, backend.library)
    return triton_failure() if backend.triton and failure is None else failure


@functools.cache
def triton_failure() -> str | None:
    """Why Triton cannot launch a kernel on this machine's GPU, if it has one."""
    try:
        if torch.cuda.is_available():
            import_module("triton.runtime").driver.active.get_current_target()
    except Exception as error:  # It builds its launcher, with a C compiler and Python's headers.
        return f"Triton fails: {type(error).__name__}: {error}"
    return None


@functools.cache
def _load_failure(imports: tuple[str, ...], library: str | None) -> str | None:
    for module in imports:
        try:
            import_module(module)
        except Exception as error:  # A half-installed package can raise anything.
            return f"import {module} failed: {type(error).__name__}: {error}"
    if library is not None:
        try:
            loader.prepare(library)
        except BuildError as error:
            return str(error)
    return None


def describe(device: torch.device) -> Device:
    """A CUDA device as it is. Any other runs plain PyTorch, and counts as the host's CPU."""
    if _rehearsal_card is not None:
        return _rehearsal_card
    if device.type != "cuda":
        return Device("cpu", cpu_name(), psutil.virtual_memory().total / GIB)
    card = torch.cuda.get_device_properties(device)
    return Device("cuda", card.name, card.total_memory / GIB, (card.major, card.minor))


def multiprocessors(device: torch.device) -> int:
    if _rehearsal_card is not None:
        return _MULTIPROCESSORS
    return int(torch.cuda.get_device_properties(device).multi_processor_count)


def shared_bytes(device: torch.device) -> int:
    """The most shared memory that a block can ask for."""
    if _rehearsal_card is not None and (capability := _rehearsal_card.capability):
        return most_shared_bytes(capability)
    return int(torch.cuda.get_device_properties(device).shared_memory_per_block_optin)  # type: ignore[attr-defined]


def is_rehearsing() -> bool:
    """Whether this is a rehearsal, whose tensors take no memory."""
    return _rehearsal_card is not None


@contextmanager
def rehearsing_on(card: Device) -> Iterator[None]:
    """Every device is described as this card, which need not be here."""
    global _rehearsal_card
    _rehearsal_card = card
    try:
        yield
    finally:
        _rehearsal_card = None
