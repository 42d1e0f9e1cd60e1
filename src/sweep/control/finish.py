"""Collates a run, judges its gates and writes its report. A cluster's last job runs this file."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from sweep.control.lock import locked
from sweep.core.gc_tuning import collect_rarely
from sweep.core.run_folder import RunFolder
from sweep.results.collate import collate_run
from sweep.results.gates import Verdict, evaluate
from sweep.results.report import Options, write_report


@dataclass(frozen=True)
class Finished:
    table: pa.Table
    verdicts: Sequence[Verdict]
    report: Path


def write_results(run: RunFolder) -> pa.Table:
    """Under the lock, so that of two at once the one that saw more rows writes last."""
    with locked(run):
        return collate_run(run)


def finish(run: RunFolder) -> Finished:
    with locked(run):
        plan = run.read_plan()
        table = collate_run(run)
        verdicts = evaluate(plan.gates, table)
        report = write_report(
            table,
            run.report,
            Options.of([plan]),
            description=plan.description,
            verdicts=verdicts,
        )
    return Finished(table, verdicts, report)


if __name__ == "__main__":
    collect_rarely()
    print(finish(RunFolder.open(sys.argv[1])).report)
