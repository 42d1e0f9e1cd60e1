"""Time limits as Slurm spells them."""

import math
import re

_LIMIT = re.compile(r"(?:([0-9]+)-)?([0-9]+)(?::([0-9]+))?(?::([0-9]+))?")


def parse_minutes(text: str) -> int | None:
    """Reads M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, rounding up as Slurm does; else None."""
    match = _LIMIT.fullmatch(text.strip())
    if match is None:
        return None
    days, *clock = match.groups()
    parts = [int(part) for part in clock if part is not None]
    units = (3600, 60, 1) if days is not None or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return int(days or 0) * 1440 + math.ceil(seconds / 60)


def format_minutes(minutes: int) -> str:
    return f"{minutes // 60}:{minutes % 60:02}:00"
