"""The command as a user on a login node runs it, and the fixtures that give it a cluster."""

import json
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from support.command import Sweep, wait_until
from support.slurm import running_slurm

# For tests of the workers' jobs: the canary and the last job would only cost time there.
HASTY_PYTHON = f"""#!/bin/sh
case "$*" in *--canary* | *control.finish*) exit 0 ;; esac
exec {sys.executable} "$@"
"""
NOT_YET = "cluster.sbatch_args=[--begin=now+1hour]"


class Login(Sweep):
    def __init__(self, cwd, slurm):
        path = f"{cwd / 'bin'}:{slurm.env['PATH']}"
        super().__init__(cwd, slurm.env | {"PATH": path, "XDG_CACHE_HOME": str(cwd / "cache")})
        self.slurm = slurm
        self.run = cwd / "run"

    def program(self, name, text):
        """Puts a program first on PATH, where the jobs find it too."""
        path = self.write(f"bin/{name}", text)
        path.chmod(0o755)
        return path

    def probe(self, *acts, hasty=False, **options):
        """The arguments of a CPU run in one job, with one point for each act, in this order."""
        shutil.copy(Path(__file__).with_name("slurm_probes.py"), self.cwd / "probes.py")
        module = {"_target_": "probes.Probe", "act": "${point:act}", **options}
        experiment = {
            "workloads": {"probe": {"module": module}},
            "params": {"resolution": 4, "hidden_dim": 2, "act": acts},
            "measure": {"budget_s": 600},
            "output": "run",
        }
        self.write("sweeps/probe.yaml", json.dumps(experiment))
        site = ["cluster=slurm", "cluster.device=cpu", "cluster.max_jobs=1"]
        python = [f"cluster.python={self.program('hasty', HASTY_PYTHON)}"] if hasty else []
        return ["+experiment=probe", *site, *python]

    def await_waiting(self):
        """The measuring process, once a point holds it."""
        marker = self.run / "waiting"
        wait_until(marker.exists)
        process = psutil.Process(int(marker.read_text()))
        marker.unlink()
        return process

    def release(self, act):
        (self.run / f"go-{act}").touch()

    def seen(self, act, run="run"):
        return json.loads((self.cwd / run / f"seen-{act}.json").read_text())

    def outcomes(self, run="run"):
        """Of every row that was written, so that one measured twice shows."""
        return sorted((row["act"], row["status"]) for row in self.lines(run))

    def faults(self, run="run"):
        return "\n".join(self.json("status", run)["faults"])

    def close(self):
        super().close()
        self.slurm.clear()
        # pytest shows this only for a test that failed.
        for log in sorted(self.cwd.rglob("*.log")):
            print(f"---- {log}\n{log.read_text(errors='replace')[-4000:]}")


@pytest.fixture(scope="session")
def slurm():
    with running_slurm() as cluster:
        yield cluster


@pytest.fixture
def login(slurm, tmp_path):
    user = Login(tmp_path, slurm)
    yield user
    user.close()
