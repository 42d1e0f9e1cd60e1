"""`python -m sweep.ops.build`: compiles csrc/ ahead of its first use.

It compiles what an experiment needs or, without one, the samples that each library lists.
"""

import argparse
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from sweep.core.errors import InputError, SweepError, suggest
from sweep.core.resources import bundled
from sweep.ops.loading.library import Binary, Library, ensure_built, library_names, samples
from sweep.ops.loading.loader import architecture, cache_folder, present_architectures
from sweep.ops.loading.parallel import side_by_side
from sweep.ops.loading.toolchain import BuildError, find_toolchain

# Named and not imported, since sweep.ops must not depend on the code for experiments.
NEEDED_BINARIES = "sweep.cli.build:needed_binaries"

# What `--only` took in release 0.1, and the folders that hold those kernels now.
FORMER_NAMES = {
    "causal_conv1d": ("short_conv",),
    "conv": ("low_precision/conv",),
    "fused_conv": ("long_conv/fused",),
    "gemm": ("low_precision/gemm",),
    "hyena": ("hyena", "long_conv/cufft"),
    "tiled_columns": ("long_conv/tiled/columns",),
    "tiled_layer": ("hyena/forward",),
    "tiled_rows": ("long_conv/tiled/rows",),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Print the path of each binary, and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="python -m sweep.ops.build",
        description="Compile all kernel libraries, or the binaries that an experiment needs.",
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="OVERRIDE",
        help="+experiment=NAME, KEY=VALUE or ~KEY, as for a run. cluster.device=CARD needs no GPU",
    )
    parser.add_argument(
        "--arch",
        nargs="+",
        type=_architecture,
        help="one build for each, as in 90a 100a 120a (default: this machine's GPUs)",
    )
    parser.add_argument(
        "--together",
        action="store_true",
        help="one build for all of --arch, as a machine with those GPUs side by side loads it",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where the binaries go (default: the kernel cache)"
    )
    parser.add_argument(
        "--only", nargs="+", metavar="LIBRARY", help="folders of csrc/ (default: all of them)"
    )
    options = parser.parse_intermixed_args(arguments)
    csrc = bundled("csrc")
    try:
        targets, binaries = _wanted(options, csrc)
        toolchain = find_toolchain()
        libraries = [
            Library(csrc, name, architectures, toolchain, constants)
            for name in _libraries(library_names(csrc), options.only)
            for library, constants in binaries
            if library == name
            for architectures in targets
        ]
        folder = options.out or cache_folder()
        with side_by_side(lambda library: ensure_built(library, folder), libraries) as builds:
            for built in builds:
                print(built.result(), flush=True)
    except InputError as error:
        parser.error(str(error))
    except (BuildError, SweepError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _wanted(options: argparse.Namespace, csrc: Path) -> tuple[list[tuple[str, ...]], list[Binary]]:
    """The architectures of each build of a binary, and the binaries."""
    if options.overrides:
        if options.arch:
            raise InputError("--arch: name an experiment's card instead, as in cluster.device=h200")
        card, binaries = resolve_name(NEEDED_BINARIES)(options.overrides)
        return [(architecture(card.capability),)], binaries
    try:
        architectures = options.arch or present_architectures()
    except BuildError as error:
        raise InputError(f"{error}: name the architectures with --arch") from error
    binaries = [(name, each) for name in library_names(csrc) for each in samples(csrc, name)]
    return _targets(architectures, options.together or not options.arch), binaries


def _libraries(known: Sequence[str], only: Sequence[str] | None) -> list[str]:
    """Those in or below the folders that `only` names."""
    chosen: list[str] = []
    for word in only or known:
        folders = FORMER_NAMES.get(word, (word,))
        found = [name for name in known if any(Path(name).is_relative_to(f) for f in folders)]
        if not found:
            raise BuildError(f"--only: csrc/ has no kernels in {word!r}. {suggest(word, known)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def _targets(architectures: Sequence[str], together: bool) -> list[tuple[str, ...]]:
    ascending = sorted(set(architectures), key=lambda arch: (int(arch.rstrip("af")), arch))
    return [tuple(ascending)] if together else [(arch,) for arch in ascending]


def _architecture(text: str) -> str:
    if not re.fullmatch(r"\d{2,3}[af]?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is no architecture: write it as in 90a")
    return text


if __name__ == "__main__":
    sys.exit(main())
