"""What became of a point."""

from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    MISMATCH = "mismatch"
    OOM = "oom"
    TIMEOUT = "timeout"
    ERROR = "error"
    UNSUPPORTED = "unsupported"
    UNAVAILABLE = "unavailable"
    SKIPPED = "skipped"
    PENDING = "pending"


# These make a command exit 1. The other statuses are results.
FAILURES = frozenset({Status.ERROR, Status.MISMATCH})
