"""The supervisor's hold on the measuring child."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from sweep.core import records
from sweep.core.device import GIB, Device
from sweep.core.errors import SweepError
from sweep.core.plan import Measure
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.worker import host_memory
from sweep.worker.interrupts import Interrupts
from sweep.worker.lifetime import dying_with_parent
from sweep.worker.suspension import Stopwatch, stop_or_continuation

MEASURING = "sweep.worker.requests:Requests"
POLL_S = 0.05
GRACE_S = 0.5  # past the budget, for a call that ended in time to be reported
MEMORY_SHARE = 0.8  # of what the host could give the child, before it is stopped
MOST_SUSPENSIONS = 5  # of one point in a row: a scheduler's time slice may be too short for it

# A short measure.setup_limit_s is meant for points, not for importing torch.
OPENING = Measure(budget_s=0.0)

# On a busy CPU, OpenMP's spinning threads make a call of 1 ms take 300.
CHILD_DEFAULTS = {"OMP_WAIT_POLICY": "PASSIVE"}


class Failed(Exception):
    """The request raised, ran out of time or ran out of memory. The child is spent."""

    def __init__(self, outcome: Row) -> None:
        super().__init__(outcome["detail"])
        self.outcome = outcome


class Died(Exception):
    """The child ended without a word, and nothing shows why."""


class ChildProcess:
    """One child, with its time limits and its use of the host's memory watched."""

    def __init__(
        self, interrupts: Interrupts, requests: str = MEASURING, variables: Mapping[str, str] = {}
    ) -> None:
        """`requests` names the class that answers, and `variables` add to its environment."""
        self._interrupts = interrupts
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = [str(theirs.fileno()), requests]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "sweep.worker.child", *arguments],
                pass_fds=[theirs.fileno()],
                env=CHILD_DEFAULTS | os.environ | dict(variables),
                stdin=subprocess.DEVNULL,
                process_group=0,  # so that its compilers and pools can be ended with it
                preexec_fn=dying_with_parent(signal.SIGKILL),
            )
        self._connection = Connection(ours.detach())
        self._stopwatch = Stopwatch(time.monotonic())
        self.suspended_in: set[str] = set()  # phases of the latest request

    def ask(self, settings: Measure, name: str, *arguments: object) -> Any:
        """Calls a method of `Requests` in the child. Raises Failed, Died or Interrupted."""
        kills = host_memory.oom_kills()
        phase = "setup"
        self._look(phase)
        self.suspended_in.clear()
        try:
            self._connection.send((name, arguments))
            while True:
                kind, content = self._receive(phase, settings)
                if kind == "answer":
                    return content
                if kind == "raised":
                    raise Failed(content)
                phase = content
        except (EOFError, ConnectionError):
            raise self._death(kills) from None

    def begin_importing(self) -> None:
        """Does not wait. If that fails, the next request does."""
        with suppress(ConnectionError):
            self._connection.send((None, ()))

    def stop(self) -> None:
        """Returns once the device is free again."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def _receive(self, phase: str, settings: Measure) -> Any:
        limit = settings.budget_s + GRACE_S if phase == "measure" else settings.setup_limit_s
        deadline = self._stopwatch.running_s + limit
        while not self._connection.poll(POLL_S):
            self._interrupts.check()
            if self._process.poll() is not None and not self._connection.poll():
                raise EOFError  # One of its own children holds the socket open.
            if self._look(phase).running_s > deadline:
                raise Failed(timed_out(phase, settings))
            self._guard_memory()
        # What fails as the job is being stopped, such as a compiler, is no result.
        self._interrupts.check()
        self._look(phase)
        return json.loads(self._connection.recv_bytes())

    def _look(self, phase: str) -> Stopwatch:
        stopped = stop_or_continuation(self._process.pid)
        self._stopwatch = self._stopwatch.at(time.monotonic(), stopped)
        if self._stopwatch.was_suspended:
            self.suspended_in.add(phase)
        return self._stopwatch

    def _guard_memory(self) -> None:
        held = host_memory.private_bytes(self._process.pid)
        room = held + host_memory.available_bytes()
        if held > MEMORY_SHARE * room:
            detail = (
                f"stopped at {held / GIB:.1f} GiB of the host's {room / GIB:.1f} GiB free memory"
            )
            raise Failed({"status": Status.OOM, "detail": detail})

    def _death(self, kills_before: int) -> Exception:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        time.sleep(4 * POLL_S)  # A scheduler's signal may reach us just after it reached the child.
        self._interrupts.check()
        status = self._process.returncode
        if status == -signal.SIGKILL and host_memory.oom_kills() > kills_before:
            return Failed({"status": Status.OOM, "detail": "killed by the kernel's OOM killer"})
        if status is None:
            return Died("closed its connection")
        if -status in set(signal.Signals):
            return Died(f"was killed by {signal.Signals(-status).name}")
        return Died(f"exited with status {status}")


def timed_out(phase: str, settings: Measure) -> Row:
    if phase == "measure":
        detail = f"ran past measure.budget_s={settings.budget_s:g}"
    else:
        detail = f"its {phase} ran past measure.setup_limit_s={settings.setup_limit_s:g}"
    return {"status": Status.TIMEOUT, "detail": detail}


class PersistentChild:
    """Keeps one child on a device between points, and replaces it after a failure."""

    def __init__(self, kind: str, settings: Measure, interrupts: Interrupts) -> None:
        self._kind = kind
        self.settings = settings
        self._interrupts = interrupts
        self._open: tuple[ChildProcess, Device] | None = None

    def open(self) -> Device:
        """Starts a child unless there is one. If that fails, no point is to blame."""
        return self._opened()[1]

    def ask(self, name: str, *arguments: object) -> Any:
        """After any failure the next request goes to a clean process."""
        child, _ = self._opened()
        try:
            return child.ask(self.settings, name, *arguments)
        except BaseException:
            self.close()
            raise

    def ask_for_times(self, name: str, *arguments: object) -> Any:
        """Asks again if the child was suspended. If that was outside the timing, only once."""
        for tried in range(MOST_SUSPENSIONS):
            answer = self.ask(name, *arguments)
            phases = self._opened()[0].suspended_in
            if not phases or (tried and "measure" not in phases):
                return answer
            print("The measurement was suspended, and does not count.", flush=True)
        detail = f"it was suspended in each of {MOST_SUSPENSIONS} tries to measure it"
        raise Failed({"status": Status.ERROR, "detail": detail})

    def close(self) -> None:
        if self._open is not None:
            self._open[0].stop()
            self._open = None

    def _variables(self) -> dict[str, str]:
        """Waking other cores can take most of a short call, and varies with what else they do."""
        threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or "1"}
        return threads if self._kind == "cpu" else {}

    def _opened(self) -> tuple[ChildProcess, Device]:
        if self._open is None:
            child = ChildProcess(self._interrupts, variables=self._variables())
            try:
                found = child.ask(OPENING, "open", self._kind)
            except BaseException as error:
                child.stop()
                if isinstance(error, Failed | Died):
                    raise SweepError(f"the measuring process did not start: {error}") from error
                raise
            self._open = child, records.from_json(Device, found)
        return self._open
