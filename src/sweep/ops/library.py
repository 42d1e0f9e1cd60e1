"""A kernel library is one folder of csrc/. This names its binary and compiles it."""

import hashlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from filelock import FileLock

from sweep.ops.toolchain import BuildError, Toolchain, run_tool

SOURCE_SUFFIXES = (".cu", ".cpp")
HEADER_SUFFIXES = (".cuh", ".h")
COMPILE_FLAGS = (
    "-std=c++20",
    "-O3",
    "-Xcompiler=-fPIC,-fvisibility=hidden",
    "-DTORCH_TARGET_VERSION=0x020b000000000000",  # only the stable ABI of torch 2.11
)
LINK_FLAGS = ("-shared", "-ltorch_cpu", "-ldl")

_TORCH = Path(torch.__file__).parent


@dataclass(frozen=True)
class Library:
    csrc: Path
    name: str
    architectures: tuple[str, ...]  # as in "90a"
    toolchain: Toolchain

    @property
    def flags(self) -> list[str]:
        targets = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in self.architectures]
        return [*COMPILE_FLAGS, *targets]

    def sources(self) -> list[Path]:
        return _files(self.csrc / self.name, SOURCE_SUFFIXES)

    def file_name(self) -> str:
        """A name that changes with all that shapes the binary, but not with where csrc/ lies."""
        parts = [self.toolchain.identity, *self.flags, *LINK_FLAGS]
        for path in (*self.sources(), *_files(self.csrc, HEADER_SUFFIXES)):
            content = hashlib.sha256(path.read_bytes()).hexdigest()
            parts += [path.relative_to(self.csrc).as_posix(), content]
        key = hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]
        return f"{self.name}-sm{'_'.join(self.architectures)}-{key}.so"


def library_names(csrc: Path) -> list[str]:
    """The folders that hold sources. One with headers alone is no library."""
    return sorted(path.name for path in csrc.iterdir() if _files(path, SOURCE_SUFFIXES))


def ensure_built(library: Library, folder: Path) -> Path:
    """The binary in `folder`. Of all processes that want it at once, one compiles it."""
    if not library.sources():
        raise BuildError(f"{library.csrc / library.name} holds no kernel sources")
    target = folder.absolute() / library.file_name()
    try:
        if not target.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(target.with_suffix(".lock")):
                if not target.exists():
                    _compile(library, target)
    except OSError as error:
        raise BuildError(f"cannot build kernels in {folder}: {error}") from error
    return target


def _compile(library: Library, target: Path) -> None:
    nvcc = [library.toolchain.nvcc, *library.flags]
    includes = [f"-I{library.csrc}", f"-I{_TORCH / 'include'}"]
    with tempfile.TemporaryDirectory(prefix=".building-", dir=target.parent) as scratch:
        sources = library.sources()
        objects = [Path(scratch, f"{number}.o") for number in range(len(sources))]
        commands = [
            [*nvcc, *includes, "-c", str(source), "-o", str(output)]
            for source, output in zip(sources, objects, strict=True)
        ]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(run_tool, commands))
        linked = Path(scratch, target.name)
        # The toolkit's wheels keep the runtime in lib/, where their nvcc does not look.
        folders = [_TORCH / "lib", Path(library.toolchain.nvcc).resolve().parents[1] / "lib"]
        run_tool([*nvcc, *objects, *(f"-L{f}" for f in folders), *LINK_FLAGS, "-o", linked])
        if library.file_name() != target.name:
            raise BuildError(f"{library.csrc} changed during the build. Run again")
        with linked.open("rb") as binary:
            os.fsync(binary.fileno())
        linked.replace(target)


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix in suffixes and not path.name.startswith(".")
    )
