"""Compiles a kernel library's own sources for the CPU, into a cache keyed by their content."""

import functools
import hashlib
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from filelock import FileLock

from support.emulator.rewriting import to_cpp
from sweep.core.resources import bundled
from sweep.ops.loading.library import COMPILE_FLAGS, Library, macro_flags, with_headers
from sweep.ops.loading.loader import cache_folder
from sweep.ops.loading.toolchain import find_toolchain, run_tool

RUNTIME = Path(__file__).parent / "runtime"
STAND_INS = Path(__file__).parent / "standins"

_TORCH = Path(torch.__file__).parent
_FLAGS = (
    *(flag for flag in COMPILE_FLAGS if flag.startswith(("-std", "-D"))),
    *("-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-w"),
)
_KERNEL_FLAGS = (
    "-Og",
    "-fsanitize=thread,alignment",
    "--param=tsan-instrument-func-entry-exit=0",
    "-fno-threadsafe-statics",
    "-fcf-protection=none",
)
_LINK_FLAGS = ("-shared", f"-L{_TORCH / 'lib'}", "-ltorch_cpu", "-ldl", "-Wl,-z,defs")


@functools.cache
def runtime_binary() -> Path:
    """The one runtime that all emulated libraries of a process share."""
    text = "".join(f'#include "{path}"\n' for path in _runtime_sources())

    def make(output: Path) -> None:
        source = output.with_suffix(".cpp")
        source.write_text(text)
        run_tool(["g++", *_FLAGS, "-O2", *_includes(), source, *_LINK_FLAGS, "-o", output])

    return _cached("runtime.so", sorted(RUNTIME.iterdir()), (), make)


@functools.cache
def library_binary(library: Library) -> Path:
    """The library with its binding, whose ops then take CPU tensors.

    A process keeps its first: a second one, after an edit, would register the same ops and abort.
    """
    # Of an inline function the linker keeps the first copy, which should be the checked one.
    sources = sorted(library.sources(), key=lambda source: source.suffix != ".cu")
    objects = [_object(source, library) for source in sources]
    wrapped = re.findall(r"__wrap_(\w+)", "".join(map(Path.read_text, _runtime_sources())))
    inputs = [*map(str, objects), str(runtime_binary())]
    if sources[0].suffix == ".cu":  # A library without kernels has no operands to guard.
        inputs += [f"-Wl,--wrap={name}" for name in wrapped]

    def make(output: Path) -> None:
        run_tool(["g++", *inputs, *_LINK_FLAGS, "-o", output])

    return _cached(f"{Path(library.name).name}.so", (), inputs, make)


def _object(source: Path, library: Library) -> Path:
    folders = [STAND_INS, library.csrc, bundled("csrc"), RUNTIME]
    files = [source]
    for folder in (*folders, *folders):  # A stand-in may include the product's headers in turn.
        files = with_headers(files, folder)
    macros = macro_flags(library.constants)
    command = ["g++", *_FLAGS, *macros, *(f"-I{folder}" for folder in folders), *_includes()]

    def make_binding(output: Path) -> None:
        run_tool([*command, "-include", _torch_headers(), "-c", source, "-o", output])

    def make_kernels(output: Path) -> None:
        text = output.with_suffix(".ii")
        language = ["-include", RUNTIME / "language.h", "-ftrack-macro-expansion=0", "-xc++"]
        run_tool([*command, *language, "-E", source, "-o", text])
        text.write_text(to_cpp(text.read_text()))
        run_tool(["g++", *_FLAGS, *_KERNEL_FLAGS, "-c", text, "-o", output])

    if source.suffix == ".cpp":
        return _cached(f"{source.stem}.o", files, macros, make_binding)
    files += [*sorted(RUNTIME.glob("*.h")), Path(__file__).with_name("rewriting.py")]
    return _cached(f"{source.stem}.o", files, macros, make_kernels)


def _runtime_sources() -> list[Path]:
    return sorted(RUNTIME.glob("*.cpp"))


def _torch_headers() -> Path:
    """They take two thirds of a binding's time, so they are compiled once."""

    def make(output: Path) -> None:
        header = output.with_suffix("")
        names = ("accelerator", "library", "tensor")
        header.write_text("".join(f"#include <torch/csrc/stable/{name}.h>\n" for name in names))
        run_tool(["g++", *_FLAGS, *_includes(), header, "-o", output])

    return _cached("torch.h.gch", (), (), make).with_suffix("")


def _cached(
    name: str, files: Iterable[Path], words: Iterable[str], make: Callable[[Path], None]
) -> Path:
    contents = sorted(path.read_text() for path in (*files, Path(__file__)))
    key = hashlib.sha256(
        "\0".join([_toolkit()[1], *_FLAGS, *words, *contents]).encode()
    ).hexdigest()
    target = cache_folder().absolute() / "emulated" / f"{key[:20]}-{name}"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            if not target.exists():
                make(Path(scratch, name))
                shutil.move(Path(scratch, name), target)
    return target


def _includes() -> list[str]:
    return [f"-isystem{folder}" for folder in (*_toolkit()[0], _TORCH / "include")]


@functools.cache
def _toolkit() -> tuple[list[Path], str]:
    """The folders of CUDA's headers, and the compilers' identity."""
    toolchain = find_toolchain()
    steps = run_tool([toolchain.nvcc, "--dryrun", "-c", "unread.cu"])
    folder = Path(re.findall(r'INCLUDES="-I([^"]+)"', steps)[0])
    return [folder, folder / "cccl"], toolchain.identity
