"""Says whether a folder may take an experiment's rows, and under which plan."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace

from sweep.control.changes import changes, extend
from sweep.control.frozen_code import (
    Code,
    describe_edits,
    differences,
    digest,
    frozen_code,
    own_edits,
    refuse_edited,
)
from sweep.control.jobs import live_jobs
from sweep.control.stranded import stranded_rows
from sweep.core.errors import InputError
from sweep.core.plan import Plan
from sweep.core.run_folder import LatestRows, RunFolder


def admitted(run: RunFolder, asked: Plan, code: Code) -> Plan:
    """The run's plan once it has today's points, and the files of `code` that it lacks."""
    frozen = frozen_code(run) if run.code.exists() else code
    edited, code_hash = differences(frozen, code), digest({**code, **frozen})
    if not run.exists():
        refuse_changes(run, [describe_edits(edited)])
        return replace(asked, code_hash=code_hash)
    old = run.read_plan()
    refuse_edited(run, old, frozen)
    new_files = code.keys() - frozen.keys()
    if new_files:  # They must not be what an earlier series would now import.
        edited = sorted({*edited, *new_files.intersection(own_edits(frozen, old.points))})
    if list(old.cluster.setup) != list(asked.cluster.setup) and not _has_or_awaits_times(run, old):
        old = replace(old, cluster=replace(old.cluster, setup=asked.cluster.setup))  # a repair
    refuse_changes(run, [describe_edits(edited), *changes(old, asked)])
    earlier = [*old.earlier_code_hashes, *[str(old.code_hash)] * bool(new_files)]
    return replace(extend(old, asked), code_hash=code_hash, earlier_code_hashes=earlier)


def _has_or_awaits_times(run: RunFolder, plan: Plan) -> bool:
    # Jobs first: a job that ends between the two looks has then left its rows for the second.
    if any(job.shards for job in live_jobs(run, plan)):
        return True
    rows = LatestRows(run).refresh()
    return any(row.get("ms") for row in (*rows.values(), *stranded_rows(run, plan, rows)))


def refuse_changes(run: RunFolder, found: Sequence[str | None]) -> None:
    if any(found):
        raise InputError(
            f"output: {run.root} was measured differently: {'; '.join(filter(None, found))}. "
            "Name a new output, so that old times do not pass for new ones. With "
            f"{shlex.quote(f'reuse={run.root}')} it takes over the rows that this leaves valid."
        )


def refuse_foreign_folder(run: RunFolder) -> None:
    existing = next(path for path in (run.root, *run.root.parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"output: {existing} is a file. Name a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"output: no permission to write in {existing}. Name another folder.")
    if os.pathsep in str(run.root):
        raise InputError(
            f"output: the path {run.root} holds a {os.pathsep!r}, which PYTHONPATH cannot take. "
            "Name a folder without one."
        )
    if run.has_lost_its_plan():
        raise InputError(
            f"output: {run.root} is a run that has lost its plan.json, so nothing says how its "
            "rows were measured. Put that file back, or name a new output. `sweep collate` and "
            "`sweep report` still read the rows."
        )
    if (
        existing == run.root
        and any(run.root.iterdir())
        and not (run.exists() or run.state.is_dir())
    ):
        raise InputError(
            f"output: {run.root} holds other files and is not a run. Name a new folder."
        )
