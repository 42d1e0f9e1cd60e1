"""Builds the container image apart from any run."""

import time
from dataclasses import replace

from sweep.control.follow import SCHEDULER_POLL_S
from sweep.core.cluster import OWN_IMAGE, Cluster
from sweep.core.errors import InputError, SweepError
from sweep.core.resources import PACKAGE, bundled
from sweep.launch.slurm import checks
from sweep.launch.slurm.image_build import Build, OwnImage, check_build, ensure_build
from sweep.launch.slurm.recipe import image_path, read_recipe
from sweep.launch.slurm.site import negotiate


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
    image = OwnImage(image_path(cluster, recipe))
    if image.path.exists():
        return image, None
    checks.check_flags(cluster)
    checks.check_mounts(cluster)
    check_build(cluster, recipe, image)
    request = negotiate(cluster).image
    checks.check_pyxis()
    return image, ensure_build(cluster, recipe, image, request, PACKAGE)


def await_image(image: OwnImage) -> None:
    """Raises with the build's own account if it ends without the image."""
    pause, longest = SCHEDULER_POLL_S
    while image.live_build() is not None:
        time.sleep(pause)
        pause = min(1.05 * pause, longest)
    if not image.path.exists():
        raise SweepError("\n".join(image.faults()) or f"The build of {image.path} did not finish.")
