"""A kernel library is one folder of csrc/. This names its binary and compiles it.

A library with a file `samples.txt` is specialised: it has one binary for each set of constants,
such as sizes, that a caller asks for. Each line of that file is a set to compile ahead of time.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from sweep.core.flock import has_flock
from sweep.ops.loading.scratch import scratch_in
from sweep.ops.loading.toolchain import BuildError, Toolchain, run_tool

SOURCE_SUFFIXES = (".cu", ".cpp")
SAMPLES = "samples.txt"
LOCK_WAIT_S = 600.0  # for another process's build of the same binary
COMPILE_FLAGS = (
    "-std=c++20",
    "-O3",
    "-Xcompiler=-fPIC,-fvisibility=hidden",
    "-DTORCH_TARGET_VERSION=0x020b000000000000",  # only the stable ABI of torch 2.11
)
LINK_FLAGS = ("-shared", "-ltorch_cpu", "-ldl")

# Names and values, as in (("size", 1024),). The sources see that one as SEQSWEEP_SIZE.
Constants = tuple[tuple[str, int | str], ...]
Binary = tuple[str, Constants]  # a library's name, and the constants of one of its binaries

# As a constant: the names of `Dtype` in csrc/common/dtype.h.
DTYPES = {torch.float32: "kFloat32", torch.float16: "kFloat16", torch.bfloat16: "kBFloat16"}

_TORCH = Path(torch.__file__).parent
_INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@dataclass(frozen=True)
class Library:
    csrc: Path
    name: str  # its path below csrc/, as in "long_conv/fused"
    architectures: tuple[str, ...]  # as in "90a"
    toolchain: Toolchain
    constants: Constants = ()

    @property
    def flags(self) -> list[str]:
        targets = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in self.architectures]
        return [*COMPILE_FLAGS, *targets, *macro_flags(self.constants)]

    @property
    def stem(self) -> str:
        return self.name.replace("/", "_") + suffix(self.constants)

    def sources(self) -> list[Path]:
        return _sources(self.csrc / self.name)

    def file_name(self) -> str:
        """A name that changes with all that shapes the binary, but not with where csrc/ lies."""
        parts = [self.toolchain.identity, *self.flags, *LINK_FLAGS]
        for path in with_headers(self.sources(), self.csrc):
            content = hashlib.sha256(path.read_bytes()).hexdigest()
            parts += [path.relative_to(self.csrc).as_posix(), content]
        key = hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]
        return f"{self.stem}-sm{'_'.join(self.architectures)}-{key}.so"


def suffix(constants: Constants) -> str:
    """What sets the names of a specialisation's binary and ops apart from the others'."""
    text = "".join(f"__{name}_{value}" for name, value in sorted(constants))
    if not re.fullmatch(r"\w*", text, re.ASCII):
        raise ValueError(f"constants must be whole numbers from 0 or names, not {dict(constants)}")
    return text


def macro_flags(constants: Constants) -> list[str]:
    """The compiler's flags that define the constants, and the suffix of the ops' names."""
    macros = [(name.upper(), value) for name, value in sorted(constants)]
    if macros:
        macros.append(("SUFFIX", suffix(constants)))
    return [f"-DSEQSWEEP_{name}={value}" for name, value in macros]


def with_headers(sources: Iterable[Path], csrc: Path) -> list[Path]:
    """The sources and each file of csrc/ that they include, directly or not, under any `#if`."""
    found: set[Path] = set()
    waiting = list(sources)
    while waiting:
        path = waiting.pop()
        if path not in found:
            found.add(path)
            for name in _INCLUDE.findall(path.read_bytes()):
                places = (folder / name.decode() for folder in (path.parent, csrc))
                waiting += [Path(os.path.normpath(place)) for place in places if place.is_file()]
    return sorted(found)


def is_specialised(csrc: Path, name: str) -> bool:
    """Whether the library needs constants to be compiled."""
    return (csrc / name / SAMPLES).is_file()


def samples(csrc: Path, name: str) -> list[Constants]:
    """The constants of each binary of a library that is built ahead of time."""
    if not is_specialised(csrc, name):
        return [()]
    lines = (csrc / name / SAMPLES).read_text().splitlines()
    return [parse_constants(words) for line in lines if (words := line.partition("#")[0].split())]


def parse_constants(words: Iterable[str]) -> Constants:
    """Constants from words such as `size=1024`."""
    constants: list[tuple[str, int | str]] = []
    for word in words:
        if not (match := re.fullmatch(r"(\w+)=(\w+)", word, re.ASCII)):
            raise BuildError(f"{word!r} is no constant: write it as in size=1024")
        constants.append((match[1], int(match[2]) if match[2].isdigit() else match[2]))
    return tuple(sorted(constants))


def library_names(csrc: Path) -> list[str]:
    """The folders that hold sources. One with headers alone is no library."""
    return sorted(path.relative_to(csrc).as_posix() for path in csrc.rglob("*/") if _sources(path))


def ensure_built(library: Library, folder: Path) -> Path:
    """The binary in `folder`. Of all processes that want it at once, one compiles it."""
    if not library.sources():
        raise BuildError(f"{library.csrc / library.name} holds no kernel sources")
    target = folder.absolute() / library.file_name()
    try:
        if not target.exists():
            folder.mkdir(parents=True, exist_ok=True)
            # The lock only saves work, since a binary appears whole or not at all.
            with ExitStack() as held:
                if has_flock(folder):
                    with suppress(Timeout):
                        held.enter_context(FileLock(target.with_suffix(".lock"), LOCK_WAIT_S))
                if not target.exists():
                    _compile(library, target)
    except OSError as error:
        raise BuildError(f"cannot build kernels in {folder}: {error}") from error
    return target


def _compile(library: Library, target: Path) -> None:
    nvcc = [library.toolchain.nvcc, *library.flags]
    includes = [f"-I{library.csrc}", f"-I{_TORCH / 'include'}"]
    with scratch_in(target.parent) as scratch:
        sources = library.sources()
        objects = [scratch / f"{number}.o" for number in range(len(sources))]
        commands = [
            [*nvcc, *includes, "-c", str(source), "-o", str(output)]
            for source, output in zip(sources, objects, strict=True)
        ]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(run_tool, commands))
        linked = scratch / target.name
        # The toolkit's wheels keep the runtime in lib/, where their nvcc does not look.
        folders = [_TORCH / "lib", Path(library.toolchain.nvcc).resolve().parents[1] / "lib"]
        run_tool([*nvcc, *objects, *(f"-L{f}" for f in folders), *LINK_FLAGS, "-o", linked])
        if library.file_name() != target.name:
            raise BuildError(f"{library.csrc} changed during the build. Run again")
        with linked.open("rb") as binary:
            os.fsync(binary.fileno())
        linked.replace(target)


def _sources(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("*")
        if path.suffix in SOURCE_SUFFIXES and not path.name.startswith(".")
    )
