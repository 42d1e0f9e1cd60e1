"""The srun command line of a step, on the bare node or in a pyxis container."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from sweep.core.cluster import Cluster

# The nvidia hook of enroot adds devices and driver only where these ask for them.
_WITH_GPUS = "export NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility"
_WITHOUT_GPUS = "export NVIDIA_VISIBLE_DEVICES=void"


def mount(path: Path | str, *, read_only: bool = False) -> str:
    return f"{path}:{path}:ro" if read_only else f"{path}:{path}"


def gpu_visibility(gpus: int) -> str:
    """A line of shell. `all` is all that Slurm gave the job."""
    return _WITH_GPUS if gpus else _WITHOUT_GPUS


def in_container(cluster: Cluster, path: Path) -> Path | None:
    """Where the user's own mounts show a path of the host, if they do."""
    for source, target, *_ in (mount.split(":") for mount in cluster.mounts):
        if path.is_relative_to(real := Path(source).resolve()):
            return target / path.relative_to(real)
    return None


def bare_step(cluster: Cluster) -> list[str]:
    return ["srun", "--ntasks=1", "--export=ALL", "--unbuffered", *cluster.srun_args]


def with_setup(cluster: Cluster, code: Path, workdir: Path) -> list[str]:
    """What goes before a step, so that it starts after the user's lines have run in `workdir`."""
    script = ["bash", str(code / "sweep/jobs/setup.sh"), str(workdir), "\n".join(cluster.setup)]
    return script if cluster.setup else []


def container_step(
    cluster: Cluster, code: Path, image: str, mounts: Sequence[str], workdir: Path, *more: str
) -> list[str]:
    """The user's mounts come first, so that one of a parent folder cannot cover ours."""
    return [
        *("bash", str(code / "sweep/jobs/without_host_paths.sh")),
        *bare_step(cluster),
        f"--container-image={image}",
        f"--container-mounts={','.join([*cluster.mounts, *mounts])}",
        f"--container-workdir={workdir}",
        "--no-container-mount-home",
        "--no-container-entrypoint",
        *more,
    ]


def python_in_step(code: Path, python: str) -> list[str]:
    return ["bash", str(code / "sweep/jobs/step.sh"), str(code), python]


def shell_array(name: str, *lines: Sequence[str]) -> str:
    """`name=( ... )`, with each container flag on a line of its own."""
    rows: list[list[str]] = []
    for words in lines:
        rows.append([])
        for word in words:
            if "-container-" in word.partition("=")[0]:
                rows.append([])
            rows[-1].append(word)
    return "\n".join([f"{name}=(", *(f"  {shlex.join(row)}" for row in rows if row), ")"])
