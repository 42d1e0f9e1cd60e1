"""Loads a kernel library into torch.ops.seqsweep, building it on first use.

Compiled ops write into tensors that Python allocates: an allocation that fails on the far side of
the stable ABI would no longer count as running out of memory. So they return nothing, and torch
traces them without a fake implementation.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch

from sweep.core.home import expand_home
from sweep.core.resources import bundled
from sweep.ops.loading.library import (
    Binary,
    Constants,
    Library,
    ensure_built,
    is_specialised,
    suffix,
)
from sweep.ops.loading.parallel import side_by_side
from sweep.ops.loading.toolchain import BuildError, find_toolchain

Origin = Literal["prebuilt", "source"]

_origins: dict[Binary, Origin] = {}
_ops: dict[tuple[str, str, Constants], tuple[Callable[..., Any], Origin]] = {}
_period = 0
_used: set[Origin] = set()
_loading = threading.Lock()
_noted: set[Binary] | None = None


def cache_folder() -> Path:
    """SWEEP_CACHE_DIR, or `seqsweep` in the user's cache."""
    if chosen := os.environ.get("SWEEP_CACHE_DIR"):
        return expand_home(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "seqsweep")


def present_architectures() -> tuple[str, ...]:
    """Those of the visible GPUs. A process loads a library once, so it must serve them all."""
    if not torch.cuda.is_available():
        raise BuildError("there is no GPU to build kernels for")
    found = {torch.cuda.get_device_capability(index) for index in range(torch.cuda.device_count())}
    return tuple(map(architecture, sorted(found)))


def architecture(capability: tuple[int, int]) -> str:
    major, minor = capability
    return f"{major}{minor}{'a' if major >= 9 else ''}"


def locate(library: Library) -> tuple[Path, Origin]:
    """The binary in SWEEP_PREBUILT_DIR if its key matches, else the cache's, built if need be."""
    if prebuilt := _prebuilt(library):
        return prebuilt, "prebuilt"
    return ensure_built(library, cache_folder()), "source"


def is_built(library: Library) -> bool:
    """Whether `locate` would compile nothing."""
    return bool(_prebuilt(library)) or os.access(cache_folder() / library.file_name(), os.R_OK)


def load(name: str, *specialisations: Constants) -> None:
    """Register the ops of csrc/NAME, unless that has been done. Raises BuildError."""
    load_together((name, constants) for constants in specialisations or [()])


def load_together(binaries: Iterable[Binary]) -> None:
    """Load these libraries and specialisations, compiling the missing ones side by side."""
    wanted = [(name, tuple(sorted(constants))) for name, constants in binaries]
    if _noted is not None:
        _noted.update(wanted)
        return
    with _loading:
        missing = [key for key in dict.fromkeys(wanted) if key not in _origins]
        if missing:
            csrc, toolchain, targets = bundled("csrc"), find_toolchain(), present_architectures()
            libraries = [Library(csrc, name, targets, toolchain, each) for name, each in missing]
            with side_by_side(locate, libraries) as builds:
                located = [build.result() for build in builds]
            for key, (path, found) in zip(missing, located, strict=True):
                _register(path)
                _origins[key] = found
        _used.update(_origins[key] for key in wanted)


def prepare(name: str) -> None:
    """Load a library, or make sure of the means to build it if it is specialised."""
    if not is_specialised(bundled("csrc"), name):
        load(name)
    elif _noted is None:
        find_toolchain()
        present_architectures()


def op(library: str, name: str, constants: Constants = ()) -> Callable[..., Any]:
    """An op of a library, which is loaded if need be. Ask at each use, so that `origin` knows."""
    if _noted is not None:
        load(library, constants)
        return lambda *_: 0  # Most ops return nothing, and the others a size of scratch.
    key = (library, name, constants)
    if (known := _ops.get(key)) is None:
        load(library, constants)
        packet = getattr(torch.ops.seqsweep, name + suffix(constants))
        known = _ops[key] = packet.default, _origins[library, tuple(sorted(constants))]
    function, found = known
    _used.add(found)
    return function


@contextmanager
def only_noting() -> Iterator[set[Binary]]:
    """The binaries that are asked for go into this set. None is loaded, and no op does anything."""
    global _noted
    _noted = set()
    try:
        yield _noted
    finally:
        _noted = None


def forget_uses() -> None:
    """Let `origin` speak only of the binaries that are asked for from now on."""
    global _period
    _used.clear()
    _period += 1


def period() -> int:
    """Changes with `forget_uses`. Whoever keeps an op must then ask for it again."""
    return _period


def origin(name: str) -> Origin | None:
    """Where a library, and any other binary asked for since `forget_uses`, came from.

    It is "prebuilt" only if all were, and None for a specialised library that was not used.
    """
    if not is_specialised(bundled("csrc"), name):
        load(name)
    if not _used:
        return None
    return "source" if "source" in _used else "prebuilt"


def _prebuilt(library: Library) -> Path | None:
    if folder := os.environ.get("SWEEP_PREBUILT_DIR"):
        path = expand_home(folder) / library.file_name()
        if os.access(path, os.R_OK):
            return path
    return None


def _register(path: Path) -> None:
    try:
        torch.ops.load_library(str(path))
    except OSError as error:
        cause = error.__cause__ or error
        raise BuildError(f"{path} does not load: {cause}. Delete it to build anew") from error
