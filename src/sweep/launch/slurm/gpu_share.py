"""Decides how many GPUs a job takes, so that a site's rules leave none of them idle."""

from dataclasses import dataclass

from sweep.core.cluster import Cluster
from sweep.core.device import CARDS
from sweep.core.errors import InputError
from sweep.launch.slurm.flags import GPU_FLAGS, gpu_count, group, name_of
from sweep.launch.slurm.nodes import partitions_with
from sweep.launch.slurm.partition import Partition


@dataclass(frozen=True)
class GpuShare:
    gpus: int  # what a job asks for; where Slurm counts none, what it expects on its node
    workers: int
    whole_node: bool = False
    counted: bool = True  # whether GPUs are among the site's resources
    note: str | None = None  # on GPUs that would be idle


def gpu_share(cluster: Cluster, partition: Partition, least_gpus: int = 0) -> GpuShare:
    """`least_gpus` is what the site demands of a job. `cluster.gpus_per_job` is never overruled."""
    if cluster.on_cpu:
        return GpuShare(0, 1)
    flags = group(cluster.sbatch_args)
    written = {"=".join(flag) for flag in flags}
    if "--gres=none" in written or not partition.gpus:
        return _uncounted(cluster, partition, is_meant="--gres=none" in written)
    whole_node = partition.whole_nodes or "--exclusive" in written
    flagged = max((gpu_count(f) or 0 for f in flags if name_of(f) in GPU_FLAGS), default=0)
    held = flagged or max(least_gpus, partition.gpus if whole_node else 1)
    workers = cluster.gpus_per_job or held
    if 0 < flagged < workers and not (whole_node or "--gpus-per-socket" in map(name_of, flags)):
        raise InputError(
            f"cluster.gpus_per_job: is {workers}, but cluster.sbatch_args gives a job {flagged}. "
            "Leave out one of the two."
        )
    if partition.name and workers > partition.gpus:
        raise InputError(
            f"cluster: a job asks for {workers} GPUs, but it runs on one node, and those of the "
            f"partition {partition.name} have {partition.gpus}. For more GPUs in all, raise "
            "cluster.max_jobs."
        )
    return GpuShare(max(workers, least_gpus), workers, whole_node, note=_idle(workers, held))


def _uncounted(cluster: Cluster, partition: Partition, is_meant: bool) -> GpuShare:
    """Slurm cannot tell such a node from one without GPUs. The canary can."""
    in_a_node = CARDS[cluster.device].in_a_node if cluster.device else None
    workers = cluster.gpus_per_job or in_a_node
    lacks = f"cluster.partition: Slurm counts no GPUs in the partition {partition.name}."
    others = sorted({p for node in partition.all_nodes if node.gpus for p in node.partitions if p})
    if others and not is_meant:
        fitting = partitions_with(cluster.device, partition.all_nodes) if cluster.device else []
        others = [name for name in others if name in fitting] or others
        count = "" if workers else " cluster.gpus_per_job=N, with the number in a node,"
        raise InputError(
            f"{lacks} For GPUs that it counts, set cluster.partition={' or '.join(others)}. If "
            f"these nodes do have GPUs, add{count} cluster.sbatch_args=[--gres=none]. To measure "
            "their CPUs, set cluster.device=cpu."
        )
    if workers:
        return GpuShare(workers, workers, True, False, _idle(workers, in_a_node or workers))
    advice = "set cluster.gpus_per_job=N, with the number of GPUs in a node"
    if not is_meant:
        raise InputError(
            f"{lacks} If its nodes have some, {advice}: jobs then take whole nodes. To measure "
            "their CPUs, set cluster.device=cpu."
        )
    return GpuShare(1, 1, True, False, f"Each job takes a whole node and uses one GPU: {advice}.")


def _idle(workers: int, held: int) -> str | None:
    if workers >= held:
        return None
    return (
        f"Each job holds {held} GPUs here, and cluster.gpus_per_job={workers} leaves "
        f"{held - workers} of them idle. To use them all, set cluster.gpus_per_job=null."
    )
