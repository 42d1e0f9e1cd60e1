"""The limits that a site keeps in its accounting database, if it has one.

Unless a QOS has DenyOnLimit, Slurm takes a job that breaks them, even in a dry run, and leaves it
waiting for ever.
"""

import getpass
import re
from collections.abc import Sequence
from dataclasses import dataclass

from sweep.core.cluster import Cluster
from sweep.core.time_limit import parse_minutes
from sweep.launch.slurm.commands import Refused, slurm


@dataclass(frozen=True)
class TimeLimit:
    minutes: int
    holder: str  # "the partition main"
    reason: str  # as squeue would give it


@dataclass(frozen=True)
class Policy:
    time_limit: TimeLimit | None = None
    lifts_partition_limit: bool = False
    least_gpus: int = 0  # in any job


@dataclass(frozen=True)
class Qos:
    name: str
    max_wall: str
    min_tres: str
    flags: str


def read_policy(cluster: Cluster, partition: str) -> Policy:
    try:
        user = getpass.getuser()
        known = {row[0]: Qos(*row) for row in _show(["qos"], "name,maxwall,mintres,flags")}
        account = cluster.account or _show(["user", user], "name,defaultaccount")[0][1]
        whose = ["assoc", f"user={user}", f"account={account}"]
        rows = _show(whose, "partition,defaultqos,maxwall")
        # An association with the partition goes before one with the whole cluster.
        _, default_qos, max_wall = max(row for row in rows if row[0] in ("", partition))
        shown = slurm(["scontrol", "--oneliner", "show", "partition", partition])
    except (Refused, LookupError, ValueError, OSError):
        return Policy()
    of_partition = re.search(r" QoS=(\S+)", shown)
    return combine(
        known.get(of_partition[1]) if of_partition else None,
        known.get(cluster.qos or default_qos or "normal"),
        account,
        max_wall,
    )


def combine(of_partition: Qos | None, of_job: Qos | None, account: str, max_wall: str) -> Policy:
    """The first to set a limit decides it: the partition's QOS, the job's, the association."""
    job_flags = of_job.flags.split(",") if of_job else []
    order = (of_job, of_partition) if "OverPartQOS" in job_flags else (of_partition, of_job)
    ranked = [qos for qos in order if qos]
    walls = [(q.max_wall, f"the QOS {q.name}", "QOSMaxWallDurationPerJobLimit") for q in ranked]
    walls.append((max_wall, f"the account {account}", "AssocMaxWallDurationPerJobLimit"))
    limits = (TimeLimit(n, who, why) for wall, who, why in walls if (n := parse_minutes(wall)))
    minima = (re.search(r"gres/gpu[^=,]*=([0-9]+)", qos.min_tres) for qos in ranked)
    return Policy(
        next(limits, None),
        lifts_partition_limit="PartitionTimeLimit" in job_flags,
        least_gpus=next((int(found[1]) for found in minima if found), 0),
    )


def _show(what: Sequence[str], columns: str) -> list[list[str]]:
    text = slurm(["sacctmgr", "--noheader", "--parsable2", "show", *what, f"format={columns}"])
    rows = (line.split("|") for line in text.splitlines())
    return [row for row in rows if len(row) == len(columns.split(","))]
