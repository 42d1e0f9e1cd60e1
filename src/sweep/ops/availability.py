"""Finds out whether a backend loads in this process."""

import functools
from importlib import import_module

from sweep.backends import Backend
from sweep.ops import loader
from sweep.ops.toolchain import BuildError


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
