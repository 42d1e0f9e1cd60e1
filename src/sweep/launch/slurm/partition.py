"""Finds the partition that jobs would go to, and what it offers."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sweep.core.cluster import Cluster
from sweep.core.errors import InputError
from sweep.core.time_limit import parse_minutes
from sweep.launch.slurm.commands import Refused, slurm
from sweep.launch.slurm.dry_run import Placement, first_taken
from sweep.launch.slurm.flags import Request, chooses_nodes, group
from sweep.launch.slurm.nodes import Node, gpu_resources, parse_nodes

_MARK = "partition|"


@dataclass(frozen=True)
class Partition:
    """Its limits, and the smallest node that a job can get. Without Slurm, the defaults stand."""

    name: str = ""
    max_minutes: int | None = None
    cpus: int = 128
    memory_mb: int = 512 * 1024
    gpus: int = 4  # 0 where Slurm counts none
    whole_nodes: bool = False  # whether a job gets its node to itself, whatever it asks for
    nodes: Sequence[Node] = ()  # those that a job can get, as far as Slurm tells
    all_nodes: Sequence[Node] = ()  # of the whole site
    max_memory_mb: int | None = None  # of one job


def survey(cluster: Cluster) -> Partition:
    """Raises if Slurm does not answer, or knows no such partition."""
    modest = Request(cluster.time or 1, 0 if cluster.on_cpu else cluster.gpus_per_job or 1, 1, None)
    try:
        (_, placement), refusal = first_taken(cluster, [modest, replace(modest, gpus=0)]), None
    except InputError as error:  # The site may yet take a larger job.
        placement, refusal = Placement(), error
    names = cluster.partition or placement.partition or _default_partition()
    query = ["sinfo", "--noheader", "--exact", f"--partition={names}"]
    found = parse_partitions(slurm([*query, f"--format={_MARK}%l|%c|%m|%G|%h"]), names)
    if found is None and refusal:
        raise refusal
    found, all_nodes = found or Partition(names), _all_nodes()
    nodes = [node for node in all_nodes if not set(names.split(",")).isdisjoint(node.partitions)]
    if not cluster.on_cpu:
        nodes = [node for node in nodes if node.gpus] or nodes
    if any(map(chooses_nodes, group(cluster.sbatch_args))) or _chosen_by_environment():
        nodes = [node for node in nodes if node.name == placement.node]
    # A plug-in can also hand out whole nodes, which shows only in the cores that a job is given.
    whole = any(node.name == placement.node and placement.cpus >= node.cpus > 2 for node in nodes)
    return replace(
        found,
        cpus=min((node.cpus for node in nodes if node.cpus), default=found.cpus),
        memory_mb=min(
            (node.memory_mb for node in nodes if node.memory_mb), default=found.memory_mb
        ),
        gpus=max((node.gpus for node in nodes), default=found.gpus),
        whole_nodes=found.whole_nodes or whole,
        nodes=nodes,
        all_nodes=all_nodes,
        max_memory_mb=_max_memory_mb(names.split(",")),
    )


def parse_partitions(text: str, names: str) -> Partition | None:
    """Of several partitions a job may take any that its time limit fits."""
    rows = [line.split("|")[1:] for line in text.splitlines() if line.startswith(_MARK)]
    if not rows:
        return None
    limits, cpus, memories, resources, sharing = zip(*rows, strict=True)
    minutes = [parse_minutes(limit) for limit in limits]
    gpus = [sum(count for _, count in gpu_resources(gres)) for gres in resources]
    return Partition(
        names,
        None if None in minutes else max(filter(None, minutes), default=None),
        min(int(count.rstrip("+")) for count in cpus),
        min(int(size.rstrip("+")) for size in memories),
        max(gpus),
        whole_nodes=set(sharing) == {"EXCLUSIVE"},
    )


def _default_partition() -> str:
    names = slurm(["sinfo", "--noheader", "--all", "--format=%P"]).split()
    return next((name.removesuffix("*") for name in names if name.endswith("*")), "")


def _all_nodes() -> list[Node]:
    with suppress(Refused):  # A site may keep them private.
        return parse_nodes(slurm(["scontrol", "--all", "--oneliner", "show", "nodes"]))
    return []


def _max_memory_mb(names: Sequence[str]) -> int | None:
    """A dry run passes a job above this limit, and Slurm then leaves it waiting for ever."""
    with suppress(Refused):
        shown = slurm(["scontrol", "--all", "--oneliner", "show", "partitions"])
        limits = re.findall(r"(?m)^PartitionName=(\S+) .* MaxMemPerNode=([0-9]+)", shown)
        return min((int(limit) for name, limit in limits if name in names), default=None)
    return None


def _chosen_by_environment() -> bool:
    return any(map(os.environ.get, ("SBATCH_CONSTRAINT", "SBATCH_RESERVATION")))
