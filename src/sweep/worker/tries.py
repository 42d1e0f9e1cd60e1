"""Counts how often a point has taken its process down, across restarts of the worker.

A try is noted before it starts, since a node that dies leaves no time to note it after.
"""

from collections import Counter

from sweep.core.jsonl import Appender, Follower
from sweep.core.run_folder import RunFolder

MOST_DEATHS = 2


class Tries:
    def __init__(self, run: RunFolder) -> None:
        self._file = Appender(run.state / "tries")
        self._open: Counter[tuple[str, int]] = Counter()
        for note in Follower(run.state / "tries").news():
            self._count(note["point_id"], note["attempt"], note["event"])

    def deaths(self, point_id: str, attempt: int) -> int:
        """Meant for a point without a row: its tries that neither ended nor were interrupted."""
        return self._open[point_id, attempt]

    def started(self, point_id: str, attempt: int) -> None:
        self._note(point_id, attempt, "started")

    def interrupted(self, point_id: str, attempt: int) -> None:
        self._note(point_id, attempt, "interrupted")

    def _note(self, point_id: str, attempt: int, event: str) -> None:
        self._file.append({"point_id": point_id, "attempt": attempt, "event": event})
        self._count(point_id, attempt, event)

    def _count(self, point_id: str, attempt: int, event: str) -> None:
        self._open[point_id, attempt] += 1 if event == "started" else -1
