"""`python -m sweep.ops.build`: compiles csrc/ ahead of its first use.

Of a specialised library it compiles the samples that the library lists.
"""

import argparse
import itertools
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from sweep.core.errors import suggest
from sweep.core.resources import bundled
from sweep.ops.loading.library import Library, ensure_built, library_names, samples
from sweep.ops.loading.loader import cache_folder, present_architectures
from sweep.ops.loading.toolchain import BuildError, find_toolchain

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
        prog="python -m sweep.ops.build", description="Compile all kernel libraries."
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
    options = parser.parse_args(arguments)
    try:
        targets = _targets(
            options.arch or present_architectures(), options.together or not options.arch
        )
    except BuildError as error:
        parser.error(f"{error}: name the architectures with --arch")
    csrc = bundled("csrc")
    try:
        toolchain = find_toolchain()
        for name in _libraries(library_names(csrc), options.only):
            for constants, architectures in itertools.product(samples(csrc, name), targets):
                library = Library(csrc, name, architectures, toolchain, constants)
                print(ensure_built(library, options.out or cache_folder()), flush=True)
    except BuildError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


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
