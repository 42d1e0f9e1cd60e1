"""Finds the compilers that build the kernels, and runs them."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

_MOST_OUTPUT = 4000


class BuildError(RuntimeError):
    """Kernels could not be built or loaded."""


@dataclass(frozen=True)
class Toolchain:
    nvcc: str
    identity: str  # all that shapes a binary besides its sources, flags and architecture


def find_toolchain() -> Toolchain:
    """nvcc from CUDA_HOME or PATH, and its host compiler. A BuildError says what to install."""
    cuda = torch.version.cuda
    remedy = (
        f"Install the CUDA toolkit{f' {cuda}' if cuda else ''} "
        "(https://developer.nvidia.com/cuda-downloads) and set CUDA_HOME to its folder"
    )
    home = os.environ.get("CUDA_HOME")
    nvcc = (home and shutil.which("nvcc", path=Path(home, "bin"))) or shutil.which("nvcc")
    if not nvcc:
        where = f"in CUDA_HOME ({home}) or on PATH" if home else "on PATH, and CUDA_HOME is not set"
        raise BuildError(f"nvcc is not {where}. {remedy}")
    nvcc_version = run_tool([nvcc, "--version"])
    release = re.search(r"release ((\d+)\.\d+)", nvcc_version)
    if cuda and release and release[2] != cuda.partition(".")[0]:
        raise BuildError(f"{nvcc} is of CUDA {release[1]}, but torch is of CUDA {cuda}. {remedy}")
    host = os.environ.get("NVCC_CCBIN", "g++")
    if Path(host).is_dir():
        host = str(Path(host, "g++"))
    if not shutil.which(host):
        raise BuildError(
            f"nvcc needs the C++ compiler {host}, which is not on PATH. "
            "Install g++, or set NVCC_CCBIN to another compiler"
        )
    identity = [
        nvcc_version,
        run_tool([host, "--version"]).partition("\n")[0],
        platform.machine(),
        *platform.libc_ver(),
        torch.__version__,
        os.environ.get("NVCC_PREPEND_FLAGS", ""),
        os.environ.get("NVCC_APPEND_FLAGS", ""),
    ]
    return Toolchain(nvcc, "\n".join(identity))


def toolchain_failure() -> str | None:
    """Why kernels could not be built here, or None if they could. Compiles nothing."""
    try:
        find_toolchain()
    except BuildError as error:
        return str(error)
    return None


def run_tool(command: Sequence[str | Path]) -> str:
    """The tool's output. A BuildError carries the start of it if the tool fails."""
    try:
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
    except OSError as error:
        raise BuildError(f"{command[0]} does not start: {error}") from error
    if done.returncode != 0:
        output = done.stdout.strip()[:_MOST_OUTPUT]
        raise BuildError(f"{command[0]} exited with status {done.returncode}:\n{output}")
    return done.stdout
