"""What this process can run: its devices, and whether a backend loads."""

import functools
from importlib import import_module

import psutil
import torch

from sweep.backends import Backend
from sweep.core.device import GIB, Device, cpu_name
from sweep.ops.loading import loader
from sweep.ops.loading.toolchain import BuildError


def load_failure(backend: Backend) -> str | None:
    """Import the backend's modules and build its kernels. Return what went wrong, if anything."""
    imports = (*backend.imports, "triton") if backend.triton else tuple(backend.imports)
    return _load_failure(imports, backend.library)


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
    """A CUDA device as it is. Any other runs the plain forms, and counts as the host's CPU."""
    if device.type != "cuda":
        return Device("cpu", cpu_name(), psutil.virtual_memory().total / GIB)
    card = torch.cuda.get_device_properties(device)
    return Device("cuda", card.name, card.total_memory / GIB, (card.major, card.minor))
