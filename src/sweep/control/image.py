"""Builds the container image apart from any run."""

import logging
from dataclasses import replace

from sweep.control.follow import ticks_while
from sweep.core.cluster import OWN_IMAGE, Cluster
from sweep.core.errors import InputError, SweepError
from sweep.core.resources import PACKAGE, bundled
from sweep.launch.slurm import checks
from sweep.launch.slurm.image_build import Build, OwnImage, check_build, ensure_build
from sweep.launch.slurm.nodes import check_machine, machine_of
from sweep.launch.slurm.partition import survey
from sweep.launch.slurm.recipe import image_path, read_recipe
from sweep.launch.slurm.site import negotiate

log = logging.getLogger(__name__)


def build_image(cluster: Cluster) -> tuple[OwnImage, Build | None]:
    """Submits the build, unless the image exists or is being built."""
    if cluster.launcher != "slurm":
        raise InputError(
            "cluster: the image is built on a Slurm node, and these settings run on this machine. "
            "Add cluster=gb200, or use containers/Dockerfile."
        )
    if cluster.image not in (None, OWN_IMAGE):
        raise InputError(
            f"cluster.image: {cluster.image} is not built by sweep. To build sweep's own, set "
            f"cluster.image={OWN_IMAGE}; cluster.image_dir says where it goes."
        )
    cluster = replace(cluster, image=OWN_IMAGE)
    recipe = read_recipe(cluster, bundled("containers"))
    checks.check_flags(cluster)
    partition = survey(cluster)
    image = OwnImage(image_path(cluster, recipe, machine_of(cluster, partition.nodes)))
    if image.path.exists():
        return image, None
    checks.check_mounts(cluster)
    check_build(cluster, recipe, image)
    requests = negotiate(cluster, partition)
    check_machine(image.machine, partition.name, partition.nodes)
    checks.check_pyxis()
    for note in requests.notes:
        log.warning("%s", note)
    return image, ensure_build(cluster, recipe, image, requests.image, PACKAGE)


def await_image(image: OwnImage) -> None:
    """Raises with the build's own account if it ends without the image."""
    for _ in ticks_while(image.live_build, on_scheduler=True):
        pass
    if not image.path.exists():
        raise SweepError("\n".join(image.faults()) or _unexplained(image))


def _unexplained(image: OwnImage) -> str:
    if image.log.exists():
        # pyxis exports the container of a cancelled step too, and Slurm may not wait for that.
        cause = "it was cancelled, ran out of time or lost its node"
        return f"The build of {image.path} did not finish: {cause}. See {image.log}"
    return (
        "The build ended without a log. Unless it was cancelled while it waited, the nodes cannot "
        f"see or write in {image.path.parent}. Put cluster.image_dir on a file system that they "
        "share."
    )
