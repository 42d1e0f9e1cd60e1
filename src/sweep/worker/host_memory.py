"""How much of the host's memory this job may still take, and whether the kernel took any back."""

from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
VMSTAT = Path("/proc/vmstat")


def available_bytes() -> int:
    """Without swapping, and within the limits of the job's or the container's cgroups."""
    rooms = [psutil.virtual_memory().available]
    for group in _memory_cgroups():
        limit = (_text(group / "memory.max") or _text(group / "memory.limit_in_bytes")).strip()
        usage = _counters(group / "memory.stat")
        if limit.isdigit():  # The page cache gives way, so it does not count.
            rooms.append(int(limit) - usage.get("anon", usage.get("total_rss", 0)))
    return max(min(rooms), 0)


def oom_kills() -> int:
    """Rises when the kernel's OOM killer strikes in this job or, without cgroups, this host."""
    files = [
        g / name for g in _memory_cgroups() for name in ("memory.events", "memory.oom_control")
    ]
    counts = (_counters(file).get("oom_kill") for file in [*files, VMSTAT])
    return next((count for count in counts if count is not None), 0)


def private_bytes(pid: int) -> int:
    """What a process holds that the kernel could free only by swapping."""
    try:
        memory = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    return int(memory.rss - getattr(memory, "shared", 0))


def _memory_cgroups() -> Iterator[Path]:
    """From this process's own outwards, in either version of cgroups."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers == "" or "memory" in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (CGROUPS / controllers / group for group in (own, *own.parents))


def _counters(path: Path) -> dict[str, int]:
    pairs = (line.split() for line in _text(path).splitlines())
    return {pair[0]: int(pair[1]) for pair in pairs if len(pair) == 2 and pair[1].isdigit()}


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
