"""Takes a shard's points in order, and writes exactly one row for each, whatever they do."""

import os
import socket
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from sweep.core.device import other_card
from sweep.core.errors import SweepError
from sweep.core.jsonl import Appender
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.point import Point
from sweep.core.row import COLUMNS, Row
from sweep.core.run_folder import LatestRows, RunFolder
from sweep.core.status import Status
from sweep.worker import preflight
from sweep.worker.child_process import Died, Failed, PersistentChild, timed_out
from sweep.worker.interrupts import Interrupted
from sweep.worker.interval import wide_intervals
from sweep.worker.repeats import combine
from sweep.worker.rivals import Rivals, rival_groups
from sweep.worker.skipping import SkipPolicy
from sweep.worker.tries import MOST_DEATHS, Tries
from sweep.workloads.catalog import tokens_per_call
from sweep.workloads.identity import identity, with_module_axes


def supervise(
    run: RunFolder, plan: Plan, launch: Launch, shard: int, child: PersistentChild
) -> None:
    """Does only what has no row yet, so a shard may be started any number of times."""
    rows = LatestRows(run)
    written = rows.refresh()
    attempts = launch.shards[shard].attempts
    missing = [key for key, n in attempts.items() if written.get(key, {}).get("attempt", 0) < n]
    if not missing:
        return
    ours = {key for one in launch.shards for key in one.attempts}
    preflight.check_same_device(child.open(), (r for k, r in written.items() if k not in ours))
    preflight.check_required(plan, child)
    points = {point.id: point for point in plan.points}
    supervisor = Supervisor(run, plan, launch, child, rows, [points[key] for key in missing])
    for key in missing:
        supervisor.run_point(points[key], attempts[key])


class Supervisor:
    def __init__(
        self,
        run: RunFolder,
        plan: Plan,
        launch: Launch,
        child: PersistentChild,
        rows: LatestRows,
        points: Sequence[Point],
    ) -> None:
        self._run = run
        self._plan = plan
        self._settings = launch.measure
        self._child = child
        self._rows = rows
        self._device = child.open()
        self._skipping = SkipPolicy(plan, self._device, launch.measure.budget_s)
        # With repeats, each of a point's processes is a sample of the host.
        groups = rival_groups(plan.gates, points) if launch.measure.repeats == 1 else []
        self._rivals = Rivals(groups, child, self._before_measuring)
        self._tries = Tries(run)
        self._file = Appender(run.rows)
        self._has_measured = False
        self._users_series: str | None = None  # the series whose own module the child has run

    def run_point(self, point: Point, attempt: int) -> None:
        print(f"{point.id}: {point.series} {dict(point.params)}", flush=True)
        row: Row = {"started_at": datetime.now(UTC).isoformat()}
        death = "was lost, and its worker with it"
        while self._tries.deaths(point.id, attempt) < MOST_DEATHS:
            try:
                self._try(point, attempt, row)
                break
            except Died as error:
                death = str(error)
                print(f"{point.id}: the measuring process {death}", flush=True)
        else:
            detail = f"it ended its process twice; the last time the process {death}"
            row |= {"status": Status.ERROR, "detail": detail}
        self._write(point, attempt, row)

    def _try(self, point: Point, attempt: int, row: Row) -> None:
        """Fills in `row` as it goes, so that a failure keeps what was known before it."""
        if self._users_series not in (None, point.series):
            self._child.close()  # That module may have changed torch's global settings.
        self._users_series = point.series if point.module else None
        self._child.open()
        self._tries.started(point.id, attempt)
        is_first = not self._has_measured
        try:
            self._choose_backend_and_measure(point, row)
        except Failed as failure:
            row |= failure.outcome
        except Interrupted as interruption:
            if interruption.at_time_limit and is_first and self._has_measured:
                detail = "ran past the job's time limit, which it had to itself; raise cluster.time"
                self._write(point, attempt, row | {"status": Status.TIMEOUT, "detail": detail})
            else:
                self._tries.interrupted(point.id, attempt)
            raise
        except SweepError:  # The node's fault, not the point's.
            self._tries.interrupted(point.id, attempt)
            raise

    def _before_measuring(self, point: Point) -> Row:
        """Its backend and its predictions, and its outcome if it is not to be measured."""
        known: Row = self._child.ask("choose_backend", point, self._plan.chains)
        if known["backend"] is not None:
            known |= self._skipping.columns(point, known["backend"], self._rows.refresh())
        return known

    def _choose_backend_and_measure(self, point: Point, row: Row) -> None:
        started = time.monotonic()
        row |= self._before_measuring(point)
        loading_s = time.monotonic() - started
        if row["status"] is not None:
            return
        self._has_measured = True
        interleaved = self._rivals.interleaved_time(point, row)
        repeats = range(self._settings.repeats)
        result = combine([self._measure(point, row["backend"], n, interleaved) for n in repeats])
        setup_s = max(result["setup_s"], interleaved["setup_s"] if interleaved else 0.0)
        tokens = tokens_per_call(point)
        row |= result | {
            "tokens_per_s": tokens and 1e3 * tokens / result["ms"],
            "warnings": [*row["warnings"], *result["warnings"], *wide_intervals(result)],
            "setup_s": loading_s + setup_s,
        }

    def _measure(self, point: Point, backend: str, repeat: int, interleaved: Row | None) -> Row:
        if repeat:
            self._child.close()
        trace = self._run.trace_file(point.id) if self._plan.trace else None
        result: Row = self._child.ask_for_times(
            "measure", point, backend, self._settings, trace, interleaved
        )
        if result["ms"] > 1e3 * self._settings.budget_s:
            raise Failed(timed_out("measure", self._settings))
        return result

    def _write(self, point: Point, attempt: int, row: Row) -> None:
        known = identity(self._plan, point, row.get("backend")) | {"attempt": attempt}
        provenance = {
            "device": self._device.name,
            "host": socket.gethostname(),
            "job_id": _job_id(),
            "image": self._plan.image,
            "code_hash": self._plan.code_hash,
        }
        whole: Row = known | {name: known.get(name) for name in COLUMNS} | row | provenance
        if note := other_card(self._plan.cluster.device, self._device.name):
            whole["warnings"] = [
                *(whole["warnings"] or ()),
                {"kind": "other_card", "message": note},
            ]
        self._file.append(with_module_axes(point, whole))
        print(f"{point.id}: {row['status']} {row.get('detail') or ''}", flush=True)


def _job_id() -> str | None:
    array, task = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{task}" if array and task else os.environ.get("SLURM_JOB_ID")
