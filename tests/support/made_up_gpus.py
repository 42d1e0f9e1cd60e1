"""Lets a run believe in two H100s. Its points are timed on the CPU, and its nvcc is a script."""

from pathlib import Path

import psutil

from support.command import wait_until

SITECUSTOMIZE = """
import os, sys

if sys.orig_argv[1:3] == ["-m", "sweep"]:
    from sweep.core.device import CARDS
    from sweep.launch import gpus

    gpus.visible_gpus = lambda: [gpus.Gpu(f"GPU-{n}", CARDS["h100"].device) for n in "xy"]
elif "sweep.worker" in sys.orig_argv:
    from sweep.core.device import CARDS
    from sweep.worker import child_process

    class OnTheCpu(child_process.PersistentChild):
        def __init__(self, kind, *others):
            super().__init__("cpu", *others)

        def open(self):
            super().open()
            open(f"opened-{os.getpid()}", "w").close()
            return CARDS["h100"].device

    child_process.PersistentChild = OnTheCpu
"""
NVCC = """#!/bin/sh
if [ "$1" = --version ]; then exit; fi
case "$*" in *csrc/mamba*) echo "narrow.cu(1): error: broken"; exit 2 ;; esac
touch "${{TMPDIR:-.}}/tmpxft_$$" {folder}/compiling-$$
while [ -e {folder}/hold ]; do sleep 0.05; done
for argument; do output=$argument; done
echo "${{SLURM_JOB_NAME-local}} $(basename "$output")" >>{folder}/nvcc.log
touch "$output"
"""


def with_made_up_nvcc(folder):
    """Returns the variables for it. It fails on Mamba, and waits while the file `hold` exists."""
    nvcc = folder / "cuda/bin/nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text(NVCC.format(folder=folder))
    nvcc.chmod(0o755)
    cache = str(folder / "kernels")
    return {"CUDA_HOME": str(folder / "cuda"), "SWEEP_CACHE_DIR": cache, "SWEEP_PREBUILT_DIR": ""}


def give_made_up_gpus(sweep):
    site = sweep.write("site/sitecustomize.py", SITECUSTOMIZE).parent
    paths = filter(None, [sweep.env.get("PYTHONPATH"), str(site)])
    sweep.env |= with_made_up_nvcc(sweep.cwd) | {"PYTHONPATH": ":".join(paths)}


def await_held_compilers(folder):
    markers = wait_until(lambda: list(folder.glob("compiling-*")))
    return [psutil.Process(int(marker.name.partition("-")[2])) for marker in markers]


def linked(folder):
    """The job and the name of each binary, as often as it was linked."""
    lines = Path(folder, "nvcc.log").read_text().splitlines()
    return [tuple(line.split()) for line in lines if line.endswith(".so")]
