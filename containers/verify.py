"""Proves an image: torch is still the pinned build, and sweep's kernels import and run.

Package metadata cannot show that torch was replaced under compiled extensions; running them does.
Without --gpu the kernels are only imported. Each rival's kernel is tried alone, and its fault is
only noted: a run that needs it names it in `require`.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Callable
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import torch

PIN_FILE = Path("/opt/sweep/torch-pin")
RIVAL_LIMIT_S = 900


def noise(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def flash_attention(module: ModuleType) -> torch.Tensor:
    q = noise(1, 256, 2, 64)
    output = module.flash_attn_func(q, q, q)
    return output[0] if isinstance(output, tuple) else output


def mamba(module: ModuleType) -> torch.Tensor:
    x, steps, b = noise(1, 256, 2, 64), noise(1, 256, 2).abs(), noise(1, 256, 1, 16)
    decays = -torch.ones(2, device="cuda")
    return module.mamba_chunk_scan_combined(x, steps, decays, b, b, chunk_size=64)


def selective_scan(module: ModuleType) -> torch.Tensor:
    u, b = noise(1, 8, 64), noise(1, 4, 64)
    return module.selective_scan_fn(u, u.abs(), -torch.ones(8, 4, device="cuda"), b, b)


def causal_conv1d(module: ModuleType) -> torch.Tensor:
    return module.causal_conv1d_fn(noise(1, 8, 64), noise(8, 4))


def fft_conv2d(module: ModuleType) -> torch.Tensor:
    return module.fft_conv2d(noise(1, 8, 16, 16).float(), noise(8, 16, 16).float())


def fused_fft_conv2d(module: ModuleType) -> torch.Tensor:
    return module.fused_fft_conv2d(noise(1, 8, 16, 16), noise(8, 16, 16))


def own_kernels(module: ModuleType) -> torch.Tensor:
    from sweep.core.resources import bundled
    from sweep.ops.loading import library, loader

    csrc = bundled("csrc")
    for name in library.library_names(csrc):
        loader.forget_uses()
        loader.load(name, *library.samples(csrc, name))
        if loader.origin(name) != "prebuilt":
            sys.exit(f"The image's binary of csrc/{name} is not the one that this GPU loads.")
    layer = module.Hyena(8, 1, backend="native_cufft").cuda()
    with torch.no_grad():
        return layer(noise(1, 256, 8).float())


# Each is tried if its package is in the image.
RIVALS = {
    "flash_attn.cute": flash_attention,
    "mamba_ssm.ops.triton.ssd_combined": mamba,
    "mamba_ssm.ops.selective_scan_interface": selective_scan,
    "causal_conv1d": causal_conv1d,
    "subquadratic_ops_torch.fft_conv2d": fft_conv2d,
    "subquadratic_ops_torch.fused_fft_conv2d": fused_fft_conv2d,
}

# It does not even import without the driver's library, which a Docker build lacks.
NEEDS_THE_DRIVER = "subquadratic_ops_torch"


def check_torch(gpu: bool) -> None:
    pin = PIN_FILE.read_text().strip()
    if str(torch.__version__) != pin:
        sys.exit(f"torch is {torch.__version__}, but the pin is {pin}.")
    if gpu and not torch.cuda.is_available():
        sys.exit("The job has a GPU, but torch finds none in the container.")
    print(f"torch {pin}")


def run_kernel(name: str, run: Callable[[ModuleType], torch.Tensor], gpu: bool) -> None:
    module = import_module(name)
    if gpu and not run(module).isfinite().all():
        sys.exit(f"{name}: its kernel gave values that are not finite.")
    print(f"{name}: {'runs' if gpu else 'imports'}")


def check_rival(name: str, gpu: bool) -> bool:
    """Whether it is sound, or absent. In a process of its own: a CUDA fault spoils all after it."""
    package = name.partition(".")[0]
    if find_spec(package) is None:
        print(f"{name}: not in this image")
        return True
    if package == NEEDS_THE_DRIVER and not gpu:
        print(f"{name}: cannot be tried without a GPU")
        return True
    command = [sys.executable, "-B", __file__, "--rival", name, *(["--gpu"] if gpu else [])]
    try:
        subprocess.run(command, check=True, timeout=RIVAL_LIMIT_S)
    except subprocess.SubprocessError:
        print(f"Not fatal: {name} does not run. The build's log has the cause.")
        return False
    return True


def rivals_of(distribution: str) -> list[str]:
    """Those whose package it installed."""
    try:
        files = metadata.files(distribution) or ()
    except metadata.PackageNotFoundError:  # It was given as a path or an address.
        return []
    packages = {file.parts[0].removesuffix(".py") for file in files}
    return [name for name in RIVALS if name.partition(".")[0] in packages]


def check_kernels(gpu: bool) -> None:
    # Rivals first, while this process holds no GPU that a site may allow only one to use.
    for name in RIVALS:
        check_rival(name, gpu)
    run_kernel("sweep.layers", own_kernels, gpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="require a GPU, and run the kernels")
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--torch-only", action="store_true")
    part.add_argument("--only", metavar="DISTRIBUTION", help="fail unless its kernels are sound")
    part.add_argument("--rival", choices=RIVALS, help="run this one, in this process")
    options = parser.parse_args()
    if options.rival:
        run_kernel(options.rival, RIVALS[options.rival], options.gpu)
    elif options.only:
        sys.exit(not all(check_rival(name, options.gpu) for name in rivals_of(options.only)))
    else:
        check_torch(options.gpu)
        if not options.torch_only:
            check_kernels(options.gpu)


if __name__ == "__main__":
    main()
