"""Decides where a run's workers go."""

from dataclasses import replace

from sweep.core.cluster import OWN_IMAGE, Cluster
from sweep.launch.launcher import Launcher
from sweep.launch.slurm.detection import has_pyxis, has_slurm


def with_launcher(cluster: Cluster) -> Cluster:
    """Replaces the launcher `auto`. A controller that is down does not make this host a node."""
    if cluster.launcher != "auto":
        return cluster
    if not has_slurm():
        return replace(cluster, launcher="local")
    # The pins are for GPUs, and a user who names a Python means the one on the nodes.
    wants_image = not (cluster.image or cluster.python or cluster.on_cpu)
    image = OWN_IMAGE if wants_image and has_pyxis() else cluster.image
    return replace(cluster, launcher="slurm", image=image)


def launcher_for(cluster: Cluster) -> Launcher:
    # Imported on demand, since each brings libraries that the other has no use for.
    if cluster.launcher == "local":
        from sweep.launch.local import LocalLauncher

        return LocalLauncher(cluster)
    from sweep.launch.slurm.launcher import SlurmLauncher

    return SlurmLauncher(cluster)
