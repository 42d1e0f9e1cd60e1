"""Fits each kind of job to what the partition offers and the site allows. Submits nothing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sweep.core.cluster import Cluster
from sweep.core.errors import InputError
from sweep.core.time_limit import format_minutes
from sweep.launch.slurm.dry_run import first_taken
from sweep.launch.slurm.flags import Request
from sweep.launch.slurm.gpu_share import GpuShare, gpu_share
from sweep.launch.slurm.nodes import assumed_card, other_cards, other_python
from sweep.launch.slurm.partition import Partition
from sweep.launch.slurm.policy import Policy, TimeLimit, read_policy

DEFAULT_MINUTES = 240
SHORT_JOB_MINUTES = 30
WORKER_CPUS, WORKER_MEMORY_MB = 8, 64 * 1024
BUILD_CPUS, BUILD_MEMORY_MB = 32, 128 * 1024
COLLATE_MEMORY_MB = 4 * 1024
IMAGE_MB = 30 * 1024  # allowed for an image whose file cannot be seen
UNPACKED_PER_PACKED = 3


@dataclass(frozen=True)
class Requests:
    image: Request
    canary: Request
    measure: Request
    collate: Request
    workers: int  # in one job of the array
    notes: Sequence[str] = ()  # what the user should know, though the jobs can run

    def jobs_for(self, shards: int) -> int:
        return math.ceil(shards / self.workers)

    def array_flag(self, shards: int) -> str:
        return f"--array=0-{self.jobs_for(shards) - 1}"

    def slots(self, cluster: Cluster) -> int:
        """Where the site makes jobs larger, there are fewer of them, and each is filled."""
        asked = cluster.max_jobs * (1 if cluster.on_cpu else cluster.gpus_per_job or 1)
        return self.jobs_for(asked) * self.workers


def assume_requests(cluster: Cluster) -> Requests:
    """What `negotiate` gives at a site with large nodes that refuses nothing."""
    partition = Partition()
    share = gpu_share(cluster, partition)
    measure = next(_measures(cluster, partition, share))
    build = next(_builds(cluster, partition, measure))
    collate = _collate(cluster, measure)
    return Requests(build, _short(measure), measure, collate, share.workers)


def negotiate(cluster: Cluster, partition: Partition) -> Requests:
    """Raises with Slurm's reason if the site takes no such jobs."""
    policy = read_policy(cluster, partition.name)
    if limit := _tightest(partition, policy):
        partition = replace(partition, max_minutes=limit.minutes)
        if cluster.time and cluster.time > limit.minutes:
            # Slurm would take such a job, and leave it waiting for ever.
            raise InputError(
                f"cluster.time: {format_minutes(cluster.time)} is above the time limit of "
                f"{limit.holder}, {format_minutes(limit.minutes)} ({limit.reason}). "
                "Lower it: jobs that reach their limit go on by themselves."
            )
    # A site's plug-in may demand all GPUs of a node, which shows only as a refusal.
    demands = (policy.least_gpus, max(policy.least_gpus, partition.gpus))
    choices: dict[Request, GpuShare] = {}
    for share in (gpu_share(cluster, partition, least) for least in demands):
        for request in _measures(cluster, partition, share):
            choices.setdefault(request, share)
    measure, _ = first_taken(cluster, choices)
    build, _ = first_taken(cluster, _builds(cluster, partition, measure))
    gpu_free = [] if policy.least_gpus else [_collate(cluster, measure)]
    collate, _ = first_taken(cluster, [*gpu_free, _short(measure)])
    share = choices[measure]
    notes = [note for note in (share.note, *_hardware_notes(cluster, partition)) if note]
    return Requests(build, _short(measure), measure, collate, share.workers, notes)


def image_room_mb(cluster: Cluster) -> int:
    """pyxis unpacks the image for each step, often into a tmpfs that counts as the job's memory."""
    if not cluster.image:
        return 0
    if cluster.image.startswith("/") and Path(cluster.image).is_file():
        return math.ceil(UNPACKED_PER_PACKED * Path(cluster.image).stat().st_size / 2**20)
    return IMAGE_MB


def _hardware_notes(cluster: Cluster, partition: Partition) -> Iterator[str | None]:
    if not (cluster.image or cluster.python):
        yield other_python(partition.name, partition.nodes)
    if cluster.on_cpu:
        return
    if cluster.device:
        yield other_cards(cluster.device, partition.name, partition.nodes, partition.all_nodes)
    else:
        yield assumed_card(partition.name, partition.nodes)


def _tightest(partition: Partition, policy: Policy) -> TimeLimit | None:
    limits = [policy.time_limit] if policy.time_limit else []
    if partition.max_minutes and not policy.lifts_partition_limit:
        holder = f"the partition {partition.name}"
        limits.append(TimeLimit(partition.max_minutes, holder, "PartitionTimeLimit"))
    return min(limits, key=lambda limit: limit.minutes, default=None)


def _measures(cluster: Cluster, partition: Partition, share: GpuShare) -> Iterator[Request]:
    """Best first. A worker asks for at most its GPU's share of a shared node, or 1/4 if less."""
    workers, shares = share.workers, max(partition.gpus, share.workers, 4)
    cpus = min(workers * min(WORKER_CPUS, max(partition.cpus // shares, 1)), partition.cpus)
    memory_mb = workers * min(WORKER_MEMORY_MB, _usable_mb(partition) // shares)
    minutes = cluster.time or _default_minutes(partition)
    request = Request(minutes, share.gpus, cpus, None, share.counted)
    if share.whole_node:  # All cores, so that each worker can have those near its GPU.
        yield replace(request, cpus=partition.cpus, memory_mb=_most_mb(partition) or None)
        yield replace(request, cpus=partition.cpus)
    yield replace(request, memory_mb=_with_image(cluster, partition, memory_mb))
    yield request


def _builds(cluster: Cluster, partition: Partition, measure: Request) -> Iterator[Request]:
    """Best first. A short cluster.time is meant for points, not for compilers."""
    minutes = max(measure.minutes, _default_minutes(partition))
    cpus = max(measure.cpus, min(BUILD_CPUS, partition.cpus // 2))
    wanted_mb = _with_image(cluster, partition, min(BUILD_MEMORY_MB, partition.memory_mb // 2))
    memory_mb = measure.memory_mb and max(measure.memory_mb, wanted_mb or 0)
    yield replace(measure, minutes=minutes, cpus=cpus, memory_mb=memory_mb)
    yield replace(measure, minutes=minutes)
    yield measure


def _collate(cluster: Cluster, measure: Request) -> Request:
    wanted_mb = COLLATE_MEMORY_MB + image_room_mb(cluster)
    memory_mb = measure.memory_mb and min(wanted_mb, measure.memory_mb)
    return Request(_short(measure).minutes, 0, 1, memory_mb)


def _with_image(cluster: Cluster, partition: Partition, memory_mb: int) -> int | None:
    """None where Slurm does not know the nodes' memory."""
    return min(memory_mb + image_room_mb(cluster), _most_mb(partition)) or None


def _most_mb(partition: Partition) -> int:
    return min(_usable_mb(partition), partition.max_memory_mb or partition.memory_mb)


def _usable_mb(partition: Partition) -> int:
    """A tenth is left, since a node keeps some of its memory for itself."""
    return partition.memory_mb * 9 // 10


def _short(request: Request) -> Request:
    return replace(request, minutes=min(request.minutes, SHORT_JOB_MINUTES))


def _default_minutes(partition: Partition) -> int:
    return min(DEFAULT_MINUTES, partition.max_minutes or DEFAULT_MINUTES)
