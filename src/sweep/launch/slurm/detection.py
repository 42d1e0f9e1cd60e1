"""What this host offers, found without waiting for a controller."""

import os
import shutil
import subprocess
from pathlib import Path

# Where Slurm's commands look by default. The last is the copy that a configless site hands out.
CONFIG_FILES = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
)
NO_CONFIGURATION = ("could not establish a configuration source", "unable to process configuration")
PATIENCE_S = 5


def has_slurm() -> bool:
    """Whether Slurm is installed and configured, be its controller up or down."""
    if shutil.which("sbatch") is None:
        return False
    if os.environ.get("SLURM_CONF") or os.environ.get("SLURM_CONF_SERVER"):
        return True
    if any(Path(file).is_file() for file in CONFIG_FILES):
        return True
    # A build with a prefix of its own, or a site that announces its controller in DNS.
    answer = _help("sbatch")
    return answer is None or not any(phrase in answer.lower() for phrase in NO_CONFIGURATION)


def has_pyxis() -> bool | None:
    """None if srun does not answer."""
    answer = _help("srun")
    return None if answer is None else "--container-image" in answer


def _help(command: str) -> str | None:
    """Slurm's commands read their configuration and plug-ins even for this. None if no answer."""
    try:
        done = subprocess.run(
            [command, "--help"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE_S,
        )
    except subprocess.TimeoutExpired:
        return None
    except OSError:
        return ""
    return done.stdout + done.stderr
