"""The layout of a run folder, and the reading and writing of its records."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from sweep.core import records
from sweep.core.atomic import write_text
from sweep.core.errors import InputError
from sweep.core.home import expand_home
from sweep.core.jsonl import Follower
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.row import SCHEMA, Row, refuse_newer

T = TypeVar("T")


@dataclass(frozen=True)
class RunFolder:
    root: Path  # absolute

    @classmethod
    def open(cls, path: str | Path) -> Self:
        run = cls(expand_home(path).resolve())
        if not run.exists():
            fault = "it has no plan.json" if run.root.exists() else "it does not exist"
            raise InputError(f"{path}: not a run folder: {fault}")
        return run

    def exists(self) -> bool:
        return self.plan_file.is_file()

    def has_lost_its_plan(self) -> bool:
        """No start writes a row or a launch before its plan."""
        is_ours = self.state.is_dir() or (self.code / "sweep").is_dir()
        measured = self.results_file.exists() or any(self.rows.glob("*.jsonl"))
        return is_ours and not self.exists() and (measured or any(self.state.glob("launch-*")))

    @property
    def config_file(self) -> Path:
        return self.root / "config.yaml"

    @property
    def plan_file(self) -> Path:
        return self.root / "plan.json"

    @property
    def code(self) -> Path:
        """The one entry of a worker's PYTHONPATH: `sweep/` and the user's modules."""
        return self.root / "code"

    @property
    def rows(self) -> Path:
        return self.root / "rows"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def results_file(self) -> Path:
        return self.root / "results.parquet"

    @property
    def report(self) -> Path:
        return self.root / "report"

    @property
    def state(self) -> Path:
        """Locks, launches and tries: what running needs and analysis does not."""
        return self.root / "state"

    def launch_folder(self, number: int) -> Path:
        return self.state / f"launch-{number}"

    def trace_file(self, point_id: str) -> Path:
        return self.logs / f"{point_id}.trace.json"

    def read_plan(self) -> Plan:
        return _read(self.plan_file, Plan.from_json)

    def write_plan(self, plan: Plan) -> None:
        write_text(self.plan_file, records.dumps(plan, schema=SCHEMA))

    def read_launch(self, number: int) -> Launch:
        return _read_launch(self.launch_folder(number) / "launch.json")

    def read_launches(self) -> list[Launch]:
        launches = map(_read_launch, self.state.glob("*/launch.json"))
        return sorted(launches, key=lambda launch: launch.number)

    def write_launch(self, launch: Launch) -> None:
        write_text(self.launch_folder(launch.number) / "launch.json", records.dumps(launch))

    def write_fault(self, number: int, message: str) -> None:
        """Records why a launch stopped short. Any text file `*.fault` in its folder does."""
        if self.root.exists():  # The fault may be that the run has moved.
            write_text(self.launch_folder(number) / f"{uuid.uuid4().hex[:8]}.fault", message)

    def read_faults(self, number: int) -> list[str]:
        paths = self.launch_folder(number).glob("*.fault")
        return sorted({path.read_text("utf-8", "replace").strip() for path in paths} - {""})


class LatestRows:
    """Each point's highest attempt, kept up to date while workers write."""

    def __init__(self, run: RunFolder) -> None:
        self._follower = Follower(run.rows)
        self._rows: dict[str, Row] = {}

    def news(self) -> list[Row]:
        """The rows that have become their point's latest since the last look."""
        fresh = []
        for row in self._follower.news():
            if not isinstance(row.get("point_id"), str) or not isinstance(row.get("attempt"), int):
                continue
            if row["attempt"] > self._rows.get(row["point_id"], {}).get("attempt", 0):
                self._rows[row["point_id"]] = row
                fresh.append(row)
        return fresh

    def refresh(self) -> dict[str, Row]:
        self.news()
        return self._rows


def _read_launch(path: Path) -> Launch:
    return _read(path, lambda data: records.from_json(Launch, data))


def _read(path: Path, parse: Callable[[Any], T]) -> T:
    try:
        data = json.loads(path.read_bytes())
        refuse_newer(data.get("schema"), path)
        return parse(data)
    except InputError:
        raise
    except records.UnknownFieldError as error:
        raise InputError(f"{path}: a newer sweep wrote it: {error}. Upgrade sweep.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: damaged ({error!r})") from error
