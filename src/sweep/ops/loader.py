"""Loads a kernel library into torch.ops.seqsweep, building it on first use."""

import os
import threading
from pathlib import Path
from typing import Literal

import torch

from sweep.core.resources import bundled
from sweep.ops.fakes import register_fakes
from sweep.ops.library import Library, ensure_built
from sweep.ops.toolchain import BuildError, find_toolchain

Origin = Literal["prebuilt", "source"]

_origins: dict[str, Origin] = {}
_loading = threading.Lock()


def cache_folder() -> Path:
    """SWEEP_CACHE_DIR, or `seqsweep` in the user's cache."""
    if chosen := os.environ.get("SWEEP_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "seqsweep")


def present_architectures() -> tuple[str, ...]:
    """Those of the visible GPUs. A process loads a library once, so it must serve them all."""
    if not torch.cuda.is_available():
        raise BuildError("there is no GPU to build kernels for")
    found = {torch.cuda.get_device_capability(index) for index in range(torch.cuda.device_count())}
    return tuple(f"{major}{minor}{'a' if major >= 9 else ''}" for major, minor in sorted(found))


def locate(library: Library) -> tuple[Path, Origin]:
    """The binary in SWEEP_PREBUILT_DIR if its key matches, else the cache's, built if need be."""
    if folder := os.environ.get("SWEEP_PREBUILT_DIR"):
        prebuilt = Path(folder).expanduser() / library.file_name()
        if os.access(prebuilt, os.R_OK):
            return prebuilt, "prebuilt"
    return ensure_built(library, cache_folder()), "source"


def load(name: str) -> None:
    """Register the ops of csrc/NAME, unless that has been done. Raises BuildError."""
    with _loading:
        if name in _origins:
            return
        toolchain = find_toolchain()
        path, found = locate(Library(bundled("csrc"), name, present_architectures(), toolchain))
        try:
            torch.ops.load_library(str(path))
        except OSError as error:
            cause = error.__cause__ or error
            raise BuildError(f"{path} does not load: {cause}. Delete it to build anew") from error
        register_fakes(name)
        _origins[name] = found


def origin(name: str) -> Origin:
    """Where the library's binary came from. Loads it if that has not been done."""
    load(name)
    return _origins[name]
