"""What the supervisor can ask of the builder."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from dataclasses import replace
from pathlib import Path

from sweep.backends import Chains
from sweep.core.device import Device
from sweep.core.point import Point
from sweep.core.resources import bundled
from sweep.ops.loading import loader
from sweep.ops.loading.library import Binary, Library
from sweep.ops.loading.parallel import side_by_side
from sweep.ops.loading.toolchain import BuildError, find_toolchain
from sweep.worker import host_memory
from sweep.worker.prebuild.progress import BuildProgress, write_progress
from sweep.worker.prebuild.rehearsing import binaries_of


class Requests:
    def __init__(self, enter: Callable[[str], None]) -> None:
        self._enter = enter  # Each call starts that phase's time limit anew.

    def rehearse(
        self, points: Sequence[Point], card: Device, chains: Chains, require: Sequence[str]
    ) -> list[Binary]:
        return list(binaries_of(points, card, chains, require, lambda: self._enter("measure")))

    def lacks_any(self, binaries: Sequence[Binary], card: Device) -> bool:
        return bool(_unbuilt(binaries, card))

    def compile(
        self, binaries: Sequence[Binary], card: Device, cpus: Sequence[int], file: Path
    ) -> None:
        """A failed build stops no other. A point that needs it tries again, and gets the cause."""
        if cpus:
            os.sched_setaffinity(0, cpus)
        libraries = _unbuilt(binaries, card)
        progress = BuildProgress(total=len(libraries))
        write_progress(file, progress)
        with side_by_side(loader.locate, libraries, host_memory.available_bytes()) as builds:
            names = {build: library.stem for build, library in zip(builds, libraries, strict=True)}
            for build in as_completed(builds):
                try:
                    build.result()
                    progress = replace(progress, built=progress.built + 1)
                    print(f"Built {names[build]}")
                except BuildError as error:
                    progress = replace(progress, failed=progress.failed + 1)
                    print(f"{names[build]} does not build: {error}")
                write_progress(file, progress)
                self._enter("setup")


def _unbuilt(binaries: Sequence[Binary], card: Device) -> list[Library]:
    try:
        toolchain = find_toolchain()
    except BuildError:  # The rows will say that they fell back, and why.
        return []
    assert card.capability is not None
    csrc, targets = bundled("csrc"), (loader.architecture(card.capability),)
    libraries = (Library(csrc, name, targets, toolchain, constants) for name, constants in binaries)
    return [library for library in libraries if not loader.is_built(library)]
