"""Notices that the measuring child was suspended, and keeps that time out of its limits.

A parent is told of SIGSTOP and SIGTSTP. But `scontrol suspend` may freeze the job's cgroup, which
sends no signal and shows only as a gap in the supervisor's own time.
"""

import os
from contextlib import suppress
from dataclasses import dataclass

# The supervisor looks many times a second, so no busy host explains a longer gap.
LONGEST_GAP_S = 1.0


@dataclass(frozen=True)
class Stopwatch:
    """The time for which the child has been able to run."""

    looked_at: float
    running_s: float = 0.0
    is_stopped: bool = False
    was_suspended: bool = False  # since the look before

    def at(self, now: float, stopped: bool | None) -> "Stopwatch":
        """`stopped` is the child's new state, if that has changed since the last look."""
        gap_s = now - self.looked_at
        suspended = self.is_stopped or stopped is not None or gap_s > LONGEST_GAP_S
        return Stopwatch(
            now,
            self.running_s + (0.0 if suspended else gap_s),
            self.is_stopped if stopped is None else stopped,
            suspended,
        )


def stop_or_continuation(pid: int) -> bool | None:
    """True if that child has been stopped since this was last asked, and False if continued."""
    with suppress(ChildProcessError):  # It has ended.
        if change := os.waitid(os.P_PID, pid, os.WSTOPPED | os.WCONTINUED | os.WNOHANG):
            return change.si_code != os.CLD_CONTINUED
    return None
