"""The faults of a site's settings that show on the login node. Each raises an InputError."""

import os
import re
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from sweep.core.cluster import OWN_IMAGE, Cluster
from sweep.core.errors import InputError
from sweep.launch.slurm import registry
from sweep.launch.slurm.detection import has_pyxis
from sweep.launch.slurm.flags import group, name_of

# pyxis splits at commas and colons, writes the rest into a shell script between double quotes,
# and takes spaces only from 0.24 on.
_NOT_IN_A_MOUNT = re.compile(r'[,:$`"\\\s]')
# sbatch takes % and \ in the path of a log for patterns.
_NOT_IN_A_LOG = re.compile(r"[%\\\n\r]")
_REGISTRY_IMAGE = re.compile(
    r"(dockerd?://)?([^@\s]+@)?([^#\s]+#)?[a-z0-9][a-z0-9._:/-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]+)?"
)
_SQUASHFS_MAGIC = b"hsqs"

_HAS_A_KEY = {"partition": "-p", "account": "-A", "qos": "-q", "time": "-t"}
SET_BY_SWEEP = (
    *("--job-name", "-J", "--array", "-a", "--dependency", "-d", "--output", "-o", "--error", "-e"),
    *("--nodes", "-N", "--ntasks", "-n", "--wrap", "--wait", "-W", "--test-only", "--parsable"),
    *("--clusters", "-M"),
)


def check_flags(cluster: Cluster) -> None:
    for name in map(name_of, group(cluster.sbatch_args)):
        for key, short in _HAS_A_KEY.items():
            if name in (f"--{key}", short):
                raise InputError(f"cluster.sbatch_args: {name}: set cluster.{key} instead")
        if name in SET_BY_SWEEP:
            raise InputError(
                f"cluster.sbatch_args: {name} would upset sweep's tracking of its jobs. "
                "Leave it out."
            )
        if "-container-" in name:
            raise InputError(
                f"cluster.sbatch_args: {name}: container flags go in cluster.srun_args"
            )
    for name in map(name_of, group(cluster.srun_args)):
        if name in ("--container-image", "--container-name", "--container-save"):
            raise InputError(f"cluster.srun_args: {name}: cluster.image chooses the container")


def check_unused(cluster: Cluster) -> None:
    """Refuses a setting that would have no effect."""
    if cluster.mounts and not cluster.image:
        raise InputError("cluster.mounts: jobs run in no container. Set cluster.image.")
    for key in ("pip", "pins", "index_url"):
        if getattr(cluster, key) and cluster.image != OWN_IMAGE:
            raise InputError(
                f"cluster.{key}: only the image that sweep builds takes it. Set "
                f"cluster.image={OWN_IMAGE}, or stage wheels in cluster.wheel_dir."
            )


def check_torch() -> None:
    """For workers that run this Python."""
    if find_spec("torch") is None:
        raise InputError(
            f"The workers would run {sys.executable}, which has no torch. Install it there, or "
            "on Slurm set cluster.python or cluster.image."
        )


def check_pyxis() -> None:
    if has_pyxis() is False:
        raise InputError(
            "cluster.image: srun has no --container-image here, so pyxis is not installed. "
            "Run without a container with cluster=slurm."
        )


def check_image(key: str, image: str) -> None:
    if not image.startswith("/"):
        if not _REGISTRY_IMAGE.fullmatch(image):
            raise InputError(f"{key}: {image!r} is neither a .sqsh nor [REGISTRY#]NAME[:TAG]")
        return
    try:
        with Path(image).open("rb") as file:
            is_squashfs = file.read(len(_SQUASHFS_MAGIC)) == _SQUASHFS_MAGIC
    except OSError as error:
        raise InputError(f"{key}: {image}: {error.strerror}") from None
    if not is_squashfs:
        raise InputError(f"{key}: {image} is not a squashfs image. `enroot import` makes one.")


def check_registry(image: str) -> None:
    if not image.startswith("/") and registry.lacks(image):
        raise InputError(
            f"cluster.image: the registry has no {image}. Check its name and tag. "
            "If it shows only after a login, write USER@REGISTRY#NAME:TAG."
        )


def check_mounts(cluster: Cluster) -> None:
    for mount in cluster.mounts:
        source, target, *flags = mount.split(":")
        check_mountable("cluster.mounts", [source, target, *flags])
        if not Path(source).exists() and "nofail" not in "".join(flags).split("+"):
            raise InputError(
                f"cluster.mounts: {source} does not exist. "
                f"If only the nodes have it, write {source}:{target}:nofail"
            )


def check_mountable(key: str, paths: Iterable[Path | str]) -> None:
    for path in paths:
        if found := _NOT_IN_A_MOUNT.search(str(path)):
            raise InputError(f"{key}: pyxis cannot mount {path}, which holds {found[0]!r}")


def check_log_folder(key: str, folder: Path) -> None:
    if found := _NOT_IN_A_LOG.search(str(folder)):
        raise InputError(f"{key}: Slurm cannot write logs in {folder}, which holds {found[0]!r}")


def check_wheels(cluster: Cluster) -> None:
    if cluster.wheel_dir and not any(Path(cluster.wheel_dir).glob("*.whl")):
        fault = "holds no .whl file" if Path(cluster.wheel_dir).is_dir() else "is not a folder"
        raise InputError(f"cluster.wheel_dir: {cluster.wheel_dir} {fault}")


def check_token(cluster: Cluster) -> None:
    if not cluster.token_file:
        return
    check_mountable("cluster.token_file", [cluster.token_file])
    path = Path(cluster.token_file)
    if not (path.is_file() and os.access(path, os.R_OK) and path.stat().st_size):
        raise InputError(f"cluster.token_file: {path} is missing, empty or not readable")


def check_image_folder(folder: Path) -> None:
    check_mountable("cluster.image_dir", [folder])
    check_log_folder("cluster.image_dir", folder)
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise InputError(f"cluster.image_dir: cannot write in {existing}")
