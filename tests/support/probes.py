"""A user's layer that misbehaves on request. Tests copy this file into the working directory."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch


class Probe(torch.nn.Module):
    def __init__(self, act="pass"):
        super().__init__()
        self.act = act
        with Path("built.log").open("a") as log:
            log.write(f"{act} {os.getpid()}\n")

    def forward(self, x):
        getattr(self, f"_{self.act}")()
        return x * 2

    def _pass(self):
        pass

    _also_pass = _pass

    def _raise(self):
        raise ValueError("a fault in the layer")

    def _exhaust(self):
        torch.empty(2**50, dtype=torch.uint8)

    def _hang(self):
        time.sleep(600)

    def _kill(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def _exit(self):
        os._exit(3)

    def _crash_once(self):
        if not Path("crashed").exists():
            Path("crashed").touch()
            os.kill(os.getpid(), signal.SIGSEGV)

    def _meddle(self):
        torch.set_default_dtype(torch.float64)
        sleeper = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
        sleeper.start()
        time.sleep(0.1)
        sleeper.terminate()
        sleeper.join()

    def _slow(self):
        time.sleep(1.0)

    def _wait(self):
        """Holds the worker, with a process of its own, until the test makes the file `go`."""
        if Path("go").exists():
            return
        sleeper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        Path("pids.tmp").write_text(f"{os.getppid()} {os.getpid()} {sleeper.pid}")
        Path("pids.tmp").rename("waiting")
        while not Path("go").exists():
            time.sleep(0.05)
        sleeper.kill()
