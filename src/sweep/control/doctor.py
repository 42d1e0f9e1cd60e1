"""Checks this host and the cluster's settings. Submits nothing, and never imports torch."""

import os
import shutil
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Literal

from sweep.backends import FAMILIES, Backend
from sweep.core.cluster import OWN_IMAGE, Cluster
from sweep.core.device import GIB, Device
from sweep.core.errors import SweepError
from sweep.core.flock import has_flock
from sweep.core.resources import bundled
from sweep.core.time_limit import format_minutes
from sweep.launch.choice import launcher_for
from sweep.launch.launcher import Launcher
from sweep.launch.slurm import checks
from sweep.launch.slurm.dry_run import dry_run
from sweep.launch.slurm.image_build import OwnImage, check_build
from sweep.launch.slurm.nodes import check_machine, machine_of
from sweep.launch.slurm.partition import survey
from sweep.launch.slurm.recipe import read_recipe
from sweep.launch.slurm.site import IMAGE_MB, negotiate
from sweep.planning.forecast import missing_package

RUN_SPACE_GB = 1
NODE_LOCAL_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


@dataclass(frozen=True)
class Finding:
    """A fault stops a run; a note does not. Both say what to do."""

    subject: str
    verdict: Literal["ok", "note", "fault"]
    text: str
    installs: Mapping[str, str] = field(default_factory=dict)  # each command, and what it brings


class _Note(Exception):
    def __init__(self, text: str, installs: Mapping[str, str] | None = None) -> None:
        super().__init__(text)
        self.installs = installs or {}


# Returns what is well, or raises a _Note or a SweepError.
Check = Callable[[], str]


def examine(cluster: Cluster) -> Iterator[Finding]:
    """One fault hides no other."""
    for subject, check in _checks(cluster):
        try:
            yield Finding(subject, "ok", check())
        except _Note as note:
            yield Finding(subject, "note", str(note), note.installs)
        except SweepError as error:
            yield Finding(subject, "fault", str(error))


def _checks(cluster: Cluster) -> Iterator[tuple[str, Check]]:
    launcher = launcher_for(cluster)
    yield "host", lambda: f"{socket.gethostname()}, Python {sys.version.split()[0]}"
    yield "run folders", partial(_run_folders, cluster)
    if cluster.launcher == "slurm":
        yield "settings", partial(_settings, cluster)
        yield "Slurm", partial(_slurm, cluster)
        if cluster.image:
            yield "pyxis", _pyxis
            yield "mounts", partial(_mounts, cluster)
            yield "image", partial(_image, cluster, launcher)
        if cluster.wheel_dir:
            yield "wheels", partial(_wheels, cluster)
    else:
        yield "device", lambda: f"{launcher.slots} x {launcher.device.name}"
    if not (cluster.image or cluster.python):
        on_gpu = launcher.device.kind == "cuda"
        yield "torch", partial(_torch, on_gpu)
        if on_gpu:
            yield "nvcc", _nvcc
            yield "backends", partial(_backends, launcher.device)


def _run_folders(cluster: Cluster) -> str:
    here = Path.cwd()
    if not os.access(here, os.W_OK):
        raise _Note(f"{here} is not writable. Name another place with output=FOLDER.")
    if (free_gb := _free_gb(here)) < RUN_SPACE_GB:
        raise SweepError(f"{here} has {free_gb:.1f} GiB free. Free some, or set output=FOLDER.")
    if not has_flock(here):
        lacks = f"The file system of {here} has no flock"
        if cluster.launcher == "local":
            raise SweepError(f"{lacks}, which a local run needs. Put output=FOLDER on another.")
        raise _Note(f"{lacks}. A killed command may leave a lock, which the next one then names.")
    if cluster.launcher == "slurm" and any(map(here.is_relative_to, NODE_LOCAL_FOLDERS)):
        raise _Note(f"The nodes may not see {here}. Put output=FOLDER on a shared file system.")
    return f"{here} has {free_gb:,.0f} GiB free"


def _settings(cluster: Cluster) -> str:
    checks.check_flags(cluster)
    checks.check_unused(cluster)
    return "no flag or key is out of place"


def _slurm(cluster: Cluster) -> str:
    partition = survey(cluster)
    requests = negotiate(cluster, partition)
    job, slots = requests.measure, requests.slots(cluster)
    placement = dry_run(cluster, job, requests.array_flag(slots))
    if cluster.image == OWN_IMAGE:
        check_machine(machine_of(cluster, partition.nodes), partition.name, partition.nodes)
    found = (
        f"the partition {placement.partition} takes {requests.jobs_for(slots)} jobs of "
        f"{format_minutes(job.minutes)} (GPUs: {job.gpus}, cores: {job.cpus}); the last job needs "
        f"{'a' if requests.collate.gpus else 'no'} GPU"
    )
    if requests.notes:
        raise _Note(" ".join([f"{found}.", *requests.notes]))
    return found


def _pyxis() -> str:
    checks.check_pyxis()
    return "srun has --container-image"


def _mounts(cluster: Cluster) -> str:
    checks.check_mounts(cluster)
    return ", ".join(cluster.mounts) or "only the run's own"


def _image(cluster: Cluster, launcher: Launcher) -> str:
    if cluster.image != OWN_IMAGE:
        checks.check_image("cluster.image", str(cluster.image))
        checks.check_registry(str(cluster.image))
        return str(cluster.image)
    recipe = read_recipe(cluster, bundled("containers"))
    image = OwnImage(Path(str(launcher.image)))
    if image.path.exists():
        checks.check_image("cluster.image", str(image.path))
        if notes := image.notes():
            raise _Note(" ".join([f"{image.path}:", *notes]))
        return str(image.path)
    check_build(cluster, recipe, image)
    if faults := image.faults():
        raise _Note(f"{faults[0].splitlines()[0].removesuffix(' ends:')} has the cause.")
    if (free_gb := _free_gb(image.path.parent)) < IMAGE_MB / 1024:
        raise _Note(
            f"{image.path.parent} has {free_gb:.0f} GiB free, which may be too little for the "
            "image. Choose another folder with cluster.image_dir."
        )
    raise _Note(f"{image.path} is not built yet. The first run builds it, as does `sweep image`.")


def _wheels(cluster: Cluster) -> str:
    checks.check_wheels(cluster)
    return ", ".join(sorted(path.name for path in Path(str(cluster.wheel_dir)).glob("*.whl")))


def _torch(on_gpu: bool) -> str:
    checks.check_torch()
    try:
        version = metadata.version("torch")
    except metadata.PackageNotFoundError:
        return "of an unknown version"
    if on_gpu and version.endswith("+cpu"):
        raise SweepError(
            f"torch {version} cannot use a GPU. Install a CUDA build, or set cluster.device=cpu."
        )
    return version


def _nvcc() -> str:
    home = os.environ.get("CUDA_HOME")
    nvcc = (home and shutil.which("nvcc", path=Path(home, "bin"))) or shutil.which("nvcc")
    if not nvcc:
        raise _Note(
            "Not found, so the native kernels cannot build, and `auto` falls back to plain "
            "PyTorch. Install the CUDA toolkit, and set CUDA_HOME to its folder."
        )
    return nvcc


def _backends(device: Device) -> str:
    by_command: dict[str, list[str]] = {}
    for workload, family in FAMILIES.items():
        for backend in family.backends:
            if backend.install and missing_package(backend) and _could_run(backend, device):
                by_command.setdefault(backend.install, []).append(f"{workload}/{backend.name}")
    if by_command:
        installs = {command: ", ".join(names) for command, names in by_command.items()}
        raise _Note("Some are not installed. Their commands follow.", installs)
    return "those that this card can run have their packages"


def _could_run(backend: Backend, device: Device) -> bool:
    return all(limit.holds({}, device) for limit in backend.limits if limit.of_the_card)


def _free_gb(folder: Path) -> float:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    return shutil.disk_usage(existing).free / GIB
