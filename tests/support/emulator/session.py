"""Points the loader and the device's description at the emulator, and back again."""

import contextlib
import ctypes
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from support.cublas import wide_products_on_the_cpu
from support.emulator.building import library_binary, runtime_binary
from sweep.core.device import GIB, Device
from sweep.ops.dispatch import availability
from sweep.ops.dispatch.rehearsal import forget_plans
from sweep.ops.loading import loader
from sweep.ops.loading.library import Constants, Library
from sweep.ops.loading.toolchain import find_toolchain, toolchain_failure

# The most shared memory that a block can ask for, in KiB, by compute capability.
_SHARED_KIB = {(8, 0): 163, (8, 6): 99, (8, 9): 99, (9, 0): 227, (10, 0): 227, (12, 0): 99}


class _Settings(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int)
        for name in (
            *("active", "reverse", "check_races"),
            *("major", "minor", "multiprocessors", "shared_bytes"),
        )
    )


class Session:
    """The emulated card. It starts as an H100 that runs threads and blocks in rising order."""

    def __init__(self) -> None:
        self._settings = _Settings.in_dll(ctypes.CDLL(str(runtime_binary())), "emulator_settings")
        self.configure()

    def configure(
        self,
        *,
        capability: tuple[int, int] = (9, 0),
        multiprocessors: int = 132,
        reverse: bool = False,
        check_races: bool = True,
        shared_bytes: int | None = None,
    ) -> None:
        """Set all of these at once. What is not given returns to its default."""
        settings = self._settings
        settings.active, settings.reverse, settings.check_races = True, reverse, check_races
        settings.major, settings.minor = capability
        settings.multiprocessors = multiprocessors
        settings.shared_bytes = shared_bytes or _SHARED_KIB[capability] * 1024
        _clear_caches()

    def load(self, folder: Path, constants: Constants = ()) -> None:
        """Register the ops of a library that lies outside csrc/, such as a test's own."""
        library = Library(folder.parent, folder.name, (), find_toolchain(), constants)
        torch.ops.load_library(str(library_binary(library)))

    def properties(self, _device: object = None) -> SimpleNamespace:
        """What stands in for `torch.cuda.get_device_properties`."""
        return SimpleNamespace(
            name="Emulated card",
            total_memory=80 * GIB,
            major=self._settings.major,
            minor=self._settings.minor,
            multi_processor_count=self._settings.multiprocessors,
            shared_memory_per_block_optin=self._settings.shared_bytes,
        )

    def close(self) -> None:
        self._settings.active = False
        _clear_caches()


def obstacle() -> str | None:
    """Why the emulator cannot be used here."""
    if torch.cuda.is_available():
        return "the real kernels own the ops' names where there is a GPU"
    return toolchain_failure()  # The toolkit's headers give the types.


@contextlib.contextmanager
def emulating() -> Iterator[Session]:
    """Ops stay registered afterwards, but nothing chooses them, and a launch fails."""
    session = Session()
    real = availability.describe
    filling = torch.are_deterministic_algorithms_enabled()

    def describe(tensor_device: torch.device) -> Device:
        return real(torch.device("cuda") if session._settings.active else tensor_device)

    with pytest.MonkeyPatch.context() as patch, wide_products_on_the_cpu():
        patch.setattr(torch.cuda, "get_device_properties", session.properties)
        patch.setattr(loader, "present_architectures", tuple)
        patch.setattr(loader, "locate", lambda library: (library_binary(library), "source"))
        for name in ("_origins", "_ops", "_used"):
            patch.setattr(loader, name, type(getattr(loader, name))())
        for module in _ops_modules():
            if getattr(module, "describe", None) is real:
                patch.setattr(module, "describe", describe)
        # This makes torch.empty give NaN. The public function would import Inductor.
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        try:
            yield session
        finally:
            torch._C._set_deterministic_algorithms(filling)
            session.close()


def _ops_modules() -> list[object]:
    return [module for name, module in list(sys.modules.items()) if name.startswith("sweep.ops.")]


def _clear_caches() -> None:
    forget_plans()
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset()
