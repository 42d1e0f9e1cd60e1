"""Finds the runs in a folder, and when each began."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from sweep.core.errors import InputError
from sweep.core.run_folder import LatestRows, RunFolder


def run_folders_in(folder: Path) -> list[Path]:
    """Those that `report` and `collate` would read there, at any depth."""
    # Imported late: the status of one run may have no need of pyarrow.
    from sweep.results.reading.sources import find

    with suppress(InputError):  # It holds none.
        return [path for path in find([folder]) if path.is_dir()]
    return []


def began(run: RunFolder) -> datetime:
    """Its first measurement, whose date survives a copy. Without one, when it was planned."""
    rows = LatestRows(run).refresh().values()
    own = (
        row["started_at"] for row in rows if row.get("started_at") and not row.get("reused_from")
    )
    planned = datetime.fromtimestamp(run.plan_file.stat().st_mtime, UTC)
    return min(map(datetime.fromisoformat, own), default=planned)
