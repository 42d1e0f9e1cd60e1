"""How far a launch's build has come. The builder writes it, and the command and workers read it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from sweep.core import records
from sweep.core.atomic import write_text
from sweep.core.run_folder import RunFolder


@dataclass(frozen=True)
class BuildProgress:
    total: int = 0  # of the binaries that were missing
    built: int = 0
    failed: int = 0
    is_over: bool = False

    @property
    def ended(self) -> int:
        return self.built + self.failed

    @property
    def is_compiling(self) -> bool:
        return self.total > 0 and not self.is_over


def progress_file(run: RunFolder, launch: int) -> Path:
    return run.launch_folder(launch) / "kernels.json"


def read_progress(path: Path) -> BuildProgress:
    if not path.exists():
        return BuildProgress()
    return records.from_json(BuildProgress, json.loads(path.read_bytes()))


def write_progress(path: Path, progress: BuildProgress) -> None:
    write_text(path, records.dumps(progress))


def end_progress(path: Path) -> None:
    write_progress(path, replace(read_progress(path), is_over=True))
