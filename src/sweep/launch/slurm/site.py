"""Fits each kind of job to what the partition offers and the site allows. Submits nothing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sweep.core.cluster import Cluster
from sweep.core.errors import InputError, SweepError
from sweep.core.time_limit import format_minutes, parse_minutes
from sweep.launch.slurm.commands import Refused, slurm
from sweep.launch.slurm.flags import Request, name_of, sbatch_flags
from sweep.launch.slurm.policy import Policy, TimeLimit, read_policy

DEFAULT_MINUTES = 240
SHORT_JOB_MINUTES = 30
WORKER_CPUS, WORKER_MEMORY_MB = 8, 64 * 1024
BUILD_CPUS, BUILD_MEMORY_MB = 32, 128 * 1024
COLLATE_MEMORY_MB = 4 * 1024

_MARK = "partition|"
_NO_FAULT_OF_THE_JOB = re.compile("Unable to contact|timed out|no answer|not on PATH|fatal:")
_PERHAPS_NO_GPUS = re.compile("Invalid generic resource|node configuration is not available")


@dataclass(frozen=True)
class Partition:
    """Its limit and its smallest node. The defaults stand in where there is no Slurm to ask."""

    name: str = ""
    max_minutes: int | None = None
    cpus: int = 128
    memory_mb: int = 512 * 1024
    gpus: int = 4


@dataclass(frozen=True)
class Requests:
    image: Request
    canary: Request
    measure: Request
    collate: Request


def workers_per_job(cluster: Cluster) -> int:
    return 1 if cluster.on_cpu else cluster.gpus_per_job


def assume_requests(cluster: Cluster) -> Requests:
    """What `negotiate` gives at a site with large nodes that refuses nothing."""
    measure = _measure(cluster, Partition())
    build = next(_builds(measure, Partition()))
    return Requests(build, _short(measure), measure, _collate(measure))


def negotiate(cluster: Cluster) -> Requests:
    """Raises with Slurm's reason if the site takes no such jobs."""
    modest = Request(cluster.time or 1, 0 if cluster.on_cpu else cluster.gpus_per_job, 1, None)
    partition = _partition(cluster.partition or dry_run(cluster, modest), cluster, modest)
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
    wanted = _measure(cluster, partition)
    measure = _first_taken(cluster, [wanted, replace(wanted, memory_mb=None)])
    build = _first_taken(cluster, list(_builds(measure, partition)))
    gpu_free = [] if policy.demands_gpu else [_collate(measure)]
    collate = _first_taken(cluster, [*gpu_free, _short(measure)])
    return Requests(build, _short(measure), measure, collate)


def dry_run(cluster: Cluster, request: Request, *more: str) -> str:
    """Has Slurm judge the job without queueing it. Returns the partition that it would get."""
    flags = sbatch_flags(cluster, request)
    words = [word for flag in flags for word in flag]
    try:
        answer = slurm(
            ["sbatch", "--test-only", "--nodes=1", *words, *more],
            [name_of(flag) for flag in flags],
            stdin="#!/bin/bash\ntrue\n",
        )
    except Refused as error:
        if _NO_FAULT_OF_THE_JOB.search(error.reason):
            raise SweepError(f"Slurm does not answer, so nothing was submitted. {error}") from None
        message = f"cluster: Slurm refuses a job with {' '.join([*words, *more])}: {error.reason}"
        if request.gpus and _PERHAPS_NO_GPUS.search(error.reason):
            message += ". For GPUs elsewhere set cluster.partition; for none, cluster.device=cpu."
        raise InputError(message) from None
    found = re.search(r"in partition (\S+)", answer)
    return found[1] if found else ""


def parse_partitions(text: str, names: str) -> Partition | None:
    """Of several partitions a job may take any that its time limit fits."""
    rows = [line.split("|")[1:] for line in text.splitlines() if line.startswith(_MARK)]
    if not rows:
        return None
    limits, cpus, memories, resources = zip(*rows, strict=True)
    minutes = [parse_minutes(limit) for limit in limits]
    gpus = [int(n) for n in re.findall(r"gpu(?::[^:,(]+)?:([0-9]+)", ",".join(resources))]
    return Partition(
        names,
        None if None in minutes else max(filter(None, minutes), default=None),
        min(int(count.rstrip("+")) for count in cpus),
        min(int(size.rstrip("+")) for size in memories),
        max(gpus, default=0),
    )


def _partition(names: str, cluster: Cluster, modest: Request) -> Partition:
    query = ["sinfo", "--noheader", "--exact", f"--partition={names}"]
    found = parse_partitions(slurm([*query, f"--format={_MARK}%l|%c|%m|%G"]), names)
    if found is None:
        dry_run(cluster, modest)  # for Slurm's own word on the name
    return found or Partition(names)


def _tightest(partition: Partition, policy: Policy) -> TimeLimit | None:
    limits = [policy.time_limit] if policy.time_limit else []
    if partition.max_minutes and not policy.lifts_partition_limit:
        holder = f"the partition {partition.name}"
        limits.append(TimeLimit(partition.max_minutes, holder, "PartitionTimeLimit"))
    return min(limits, key=lambda limit: limit.minutes, default=None)


def _measure(cluster: Cluster, partition: Partition) -> Request:
    """A worker asks for no more than its GPU's share of a node, nor than a quarter of it."""
    workers, shares = workers_per_job(cluster), max(partition.gpus, workers_per_job(cluster), 4)
    cpus = workers * min(WORKER_CPUS, max(partition.cpus // shares, 1))
    # A tenth is left, since a node keeps some of its memory for itself.
    memory_mb = workers * min(WORKER_MEMORY_MB, partition.memory_mb * 9 // 10 // shares)
    gpus = 0 if cluster.on_cpu else cluster.gpus_per_job
    minutes = cluster.time or _default_minutes(partition)
    return Request(minutes, gpus, min(cpus, partition.cpus), memory_mb or None)


def _builds(measure: Request, partition: Partition) -> Iterator[Request]:
    """Best first. A short cluster.time is meant for points, not for compilers."""
    minutes = max(measure.minutes, _default_minutes(partition))
    cpus = max(measure.cpus, min(BUILD_CPUS, partition.cpus // 2))
    memory_mb = measure.memory_mb and min(BUILD_MEMORY_MB, partition.memory_mb // 2)
    yield Request(minutes, measure.gpus, cpus, memory_mb)
    yield replace(measure, minutes=minutes)
    yield measure


def _collate(measure: Request) -> Request:
    memory_mb = measure.memory_mb and min(COLLATE_MEMORY_MB, measure.memory_mb)
    return Request(_short(measure).minutes, 0, 1, memory_mb)


def _short(request: Request) -> Request:
    return replace(request, minutes=min(request.minutes, SHORT_JOB_MINUTES))


def _default_minutes(partition: Partition) -> int:
    return min(DEFAULT_MINUTES, partition.max_minutes or DEFAULT_MINUTES)


def _first_taken(cluster: Cluster, choices: Sequence[Request]) -> Request:
    for request in choices[:-1]:
        try:
            dry_run(cluster, request)
        except InputError:
            continue
        return request
    dry_run(cluster, choices[-1])
    return choices[-1]
