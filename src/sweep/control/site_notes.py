"""What a submission would say of the site, asked without submitting."""

from collections.abc import Sequence

from sweep.core.cluster import Cluster
from sweep.core.errors import SweepError
from sweep.launch.slurm.detection import has_slurm
from sweep.launch.slurm.partition import survey
from sweep.launch.slurm.site import negotiate


def site_notes(cluster: Cluster) -> Sequence[str]:
    """Such as that the partition has other cards. Empty where there is no Slurm to ask."""
    if cluster.launcher != "slurm" or not has_slurm():
        return []
    try:
        return negotiate(cluster, survey(cluster)).notes
    except SweepError as error:
        return [f"This would not be submitted. {error}"]
