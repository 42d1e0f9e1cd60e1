"""Has Slurm judge a job without queueing it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from sweep.core.cluster import Cluster
from sweep.core.errors import InputError, SweepError
from sweep.launch.slurm.commands import Refused, slurm
from sweep.launch.slurm.flags import Request, name_of, sbatch_flags

_NO_FAULT_OF_THE_JOB = re.compile("Unable to contact|timed out|no answer|not on PATH|fatal:")
_PERHAPS_NO_GPUS = re.compile("Invalid generic resource|node configuration is not available")


@dataclass(frozen=True)
class Placement:
    """Where the job would run."""

    partition: str = ""
    node: str = ""
    cpus: int = 0


def dry_run(cluster: Cluster, request: Request, *more: str) -> Placement:
    """Raises an InputError if Slurm refuses the job, and another SweepError if it is silent."""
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
        if not request.gpus_are_counted and "Invalid generic resource" in error.reason:
            message += (
                ". It counts no GPUs here, and a job gets those of its node. Leave the flag that "
                "asks for them out of cluster.sbatch_args."
            )
        elif request.gpus and _PERHAPS_NO_GPUS.search(error.reason):
            message += ". For GPUs elsewhere set cluster.partition; for none, cluster.device=cpu."
        raise InputError(message) from None
    found = re.search(r"using ([0-9]+) processors on nodes (\S*) in partition (\S+)", answer)
    return Placement(found[3], found[2], int(found[1])) if found else Placement()


def first_taken(cluster: Cluster, choices: Iterable[Request]) -> tuple[Request, Placement]:
    """If Slurm takes none, this raises its reason against the first."""
    refusals = []
    for request in dict.fromkeys(choices):
        try:
            return request, dry_run(cluster, request)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]
