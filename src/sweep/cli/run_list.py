"""`sweep status FOLDER`: a line for each run in it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sweep.cli import text
from sweep.control.runs import began, run_folders_in
from sweep.control.status import RunStatus, run_status
from sweep.core.errors import InputError, describe_os_error
from sweep.core.run_folder import RunFolder


@dataclass(frozen=True)
class Listed:
    name: Path  # within the folder
    tag: str | None
    began: datetime
    status: RunStatus


class RunList:
    """Kept up to date over several looks. A run that has no job is not looked at again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._runs: dict[Path, Listed] = {}
        self.unreadable: set[Path] = set()

    def refresh(self) -> list[Listed]:
        """The oldest first. A run that cannot be read is named once, and hides no other."""
        known, self._runs = self._runs, {}
        for path in run_folders_in(self._folder):
            if path in known and known[path].status.jobs == []:
                self._runs[path] = known[path]
            elif path not in self.unreadable:
                self._look_at(path)
        return sorted(self._runs.values(), key=lambda run: run.began)

    def _look_at(self, path: Path) -> None:
        try:
            run = RunFolder.open(path)
            name = path.relative_to(self._folder)
            self._runs[path] = Listed(name, run.read_plan().tag, began(run), run_status(run))
        except (InputError, OSError) as error:
            fault = describe_os_error(error) if isinstance(error, OSError) else error
            print(f"sweep: {fault}", file=sys.stderr)
            self.unreadable.add(path)


def describe_runs(runs: Sequence[Listed]) -> str:
    rows = [("run", "tag", "began", "points")]
    rows += [
        (
            _label(run),
            run.tag or "",
            f"{run.began.astimezone():%Y-%m-%d %H:%M}",
            _state(run.status) + text.counts(run.status.counts),
        )
        for run in runs
    ]
    return text.table(text.without_empty_columns(rows))


def _label(run: Listed) -> str:
    """With its experiment, unless the path names it, as the default `output` does."""
    experiment = run.status.experiment
    is_named = experiment in Path(run.status.run).parts[-2:]
    return str(run.name) if is_named else f"{run.name} ({experiment})"


def _state(status: RunStatus) -> str:
    if status.jobs is None:
        return "no answer from Slurm: "
    if status.jobs:
        return "queued: " if all(job.state == "PENDING" for job in status.jobs) else "running: "
    return "stopped: " if status.unowned else ""
