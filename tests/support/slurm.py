"""A real Slurm of two nodes, private to one test process, on loopback ports that were free."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.command import wait_until
from sweep.worker.lifetime import dying_with_parent

DAEMON_PATH = f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin"
NODES = ("a", "b")

# There is no accounting database, so sacct fails. The GPUs are only names.
CONFIGURATION = """
ClusterName=tests
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
# A requeued job waits out this many seconds.
AuthInfo=cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
MessageTimeout=60
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
PlugStackConfig={folder}/plugstack.conf
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
DefMemPerCPU=100
MaxArraySize=20
KillWait=30
ReturnToService=2
GresTypes=gpu
NodeName=DEFAULT CPUs=8 RealMemory=16000 Gres=gpu:2
NodeName=a NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]}
NodeName=b NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]}
PartitionName=DEFAULT Nodes=a,b PriorityTier=1
PartitionName=main Default=YES
PartitionName=short MaxTime=2
PartitionName=whole OverSubscribe=EXCLUSIVE
PartitionName=cancelling PreemptMode=CANCEL
PartitionName=urgent PriorityTier=2 PreemptMode=OFF
"""


def unavailable(why):
    """CI must not pass for want of what it is there to test."""
    if os.environ.get("CI") == "true":
        pytest.fail(why)
    pytest.skip(why)


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        outside = ("SLURM", "SBATCH_", "SWEEP_")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(outside)}
        self.env["SLURM_CONF"] = str(folder / "slurm.conf")

    def __call__(self, *command):
        words = list(map(str, command))
        done = subprocess.run(words, env=self.env, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def jobs(self, role="", states="PENDING,RUNNING,COMPLETING"):
        """The ids of the jobs whose name holds `role`."""
        lines = self("squeue", "-h", "-r", f"--states={states}", "-o", "%i %j").splitlines()
        return sorted(line.split()[0] for line in lines if role in line.split()[1])

    def field(self, job, name):
        words = self("scontrol", "-o", "show", "job", job).split()
        return dict(word.partition("=")[::2] for word in words)[name]

    def await_idle(self, timeout=300):
        wait_until(lambda: not self.jobs() or time.sleep(0.2), timeout)

    def clear(self):
        self("scancel", "--state=PENDING")
        self("scancel", "--me")
        self.await_idle()


@contextmanager
def running_slurm(plugstack="", path=DAEMON_PATH, *, counts_gpus=True):
    if not all(shutil.which(name, path=path) for name in ("slurmctld", "slurmd", "sbatch")):
        unavailable("Slurm is not installed (Debian: slurm-wlm)")
    for _ in range(3):  # Someone else may take a port before the daemons do.
        # Not under pytest's folder: the path of a socket must be short.
        with tempfile.TemporaryDirectory(prefix="slurm-") as name, ExitStack() as stack:
            slurm = Slurm(Path(name))
            _configure(slurm.folder, plugstack, counts_gpus)
            commands = [["slurmctld"], *(["slurmd", "-N", node] for node in NODES)]
            daemons = [stack.enter_context(_daemon(slurm, words, path)) for words in commands]
            if _comes_up(slurm, daemons):
                stack.callback(slurm.clear)
                yield slurm
                return
            log = (slurm.folder / "daemons.log").read_text()
    unavailable(f"Slurm does not start here:\n{log[-2000:]}")


def _configure(folder, plugstack, counts_gpus):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        ports = [one.getsockname()[1] for one in sockets]
    for name in ("state", *(f"spool-{node}" for node in NODES)):
        (folder / name).mkdir()
    (folder / "plugstack.conf").write_text(plugstack)
    text = CONFIGURATION.format(folder=folder, ports=ports, user=getpass.getuser())
    if counts_gpus:
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
    else:
        text = text.replace("GresTypes=gpu\n", "").replace(" Gres=gpu:2", "")
    (folder / "slurm.conf").write_text(text)


@contextmanager
def _daemon(slurm, command, path):
    with (slurm.folder / "daemons.log").open("a") as log:
        process = subprocess.Popen(
            [shutil.which(command[0], path=path), "-D", *command[1:]],
            env=slurm.env | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=dying_with_parent(signal.SIGTERM),
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _comes_up(slurm, daemons):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline and all(daemon.poll() is None for daemon in daemons):
        query = ["sinfo", "-h", "-N", "-p", "main", "-o", "%t"]
        states = subprocess.run(query, env=slurm.env, capture_output=True, text=True).stdout
        if states.split() == ["idle"] * len(NODES):
            return True
        time.sleep(0.1)
    return False
