"""Sets up and watches experiments on the layer in `probes.py`."""

import shutil
from pathlib import Path

import psutil

from support.command import wait_until


def probe_experiment(sweep, *acts):
    """One point for each act, in this order. Returns the command's arguments."""
    shutil.copy(Path(__file__).with_name("probes.py"), sweep.cwd)
    sweep.write(
        "sweeps/probe.yaml",
        f"""
        workloads:
          probe:
            module: {{_target_: probes.Probe, act: "${{point:act}}"}}
        params: {{resolution: 4, hidden_dim: 2, act: [{", ".join(acts)}]}}
        measure: {{budget_s: 120}}
        output: run
        """,
    )
    return ["+experiment=probe"]


def by_act(rows, column="status"):
    return {row["act"]: row[column] for row in rows}


def builds(sweep):
    """The act and the process of each layer that was built."""
    return [tuple(line.split()) for line in (sweep.cwd / "built.log").read_text().splitlines()]


def await_waiting(sweep):
    """The supervisor, the child and the child's own process, once the act `wait` holds them."""
    marker = sweep.cwd / "waiting"
    wait_until(marker.exists)
    processes = [psutil.Process(int(pid)) for pid in marker.read_text().split()]
    marker.unlink()
    return processes


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
