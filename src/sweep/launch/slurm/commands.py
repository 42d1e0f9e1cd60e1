"""Runs Slurm's commands in an environment that cannot change their meaning."""

import os
import subprocess
from collections.abc import Collection, Mapping, Sequence

from sweep.core.errors import SweepError

PATIENCE_S = 120

# An enclosing allocation's variables would leak into the job, SBATCH_* beat the script's own
# lines, and SQUEUE_* hide jobs. The nodes may lack this host's TMPDIR, or it may be on Lustre,
# where enroot cannot import.
_DROPPED_PREFIXES = (
    *("SLURM_", "SLURMD_", "SBATCH_", "SRUN_", "SQUEUE_", "SINFO_", "SCANCEL_", "PYXIS_"),
    *("SUBMITIT_", "CUDA_VISIBLE_DEVICES", "TMPDIR"),
)
_FINDING_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_SITE_DEFAULTS = {
    f"SBATCH_{name.upper()}": f"--{name}"
    for name in ("account", "constraint", "network", "partition", "qos", "reservation", "wckey")
}


class Refused(SweepError):
    """A command of Slurm's failed. `reason` is in its own words."""

    def __init__(self, command: str, reason: str) -> None:
        super().__init__(f"{command} failed: {reason}")
        self.reason = reason


def variables_to_drop(environment: Mapping[str, str], flags: Collection[str] = ()) -> list[str]:
    """A default such as SBATCH_QOS stays, unless `flags` name its flag."""
    kept = {*_FINDING_THE_CLUSTER, *(k for k, flag in _SITE_DEFAULTS.items() if flag not in flags)}
    return sorted(
        name for name in environment if name.startswith(_DROPPED_PREFIXES) and name not in kept
    )


def slurm(command: Sequence[str], flags: Collection[str] = (), stdin: str = "") -> str:
    """Returns what the command printed on both streams, or raises Refused."""
    dropped = variables_to_drop(os.environ, flags)
    try:
        done = subprocess.run(
            command,
            env={name: value for name, value in os.environ.items() if name not in dropped},
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=PATIENCE_S,
        )
    except FileNotFoundError:
        raise Refused(command[0], "it is not on PATH. Is this a Slurm login node?") from None
    except subprocess.TimeoutExpired:
        raise Refused(command[0], f"no answer within {PATIENCE_S} s") from None
    if done.returncode != 0:
        lines = dict.fromkeys(line.strip() for line in done.stdout.strip().splitlines())
        raise Refused(command[0], "; ".join(lines) or f"exit status {done.returncode}")
    return done.stdout
