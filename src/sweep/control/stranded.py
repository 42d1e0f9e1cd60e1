"""Gives a run back the rows that only its `results.parquet` has, as after a partial copy."""

from collections.abc import Mapping

from sweep.core.jsonl import new_file, write_records
from sweep.core.module_axes import RESERVED
from sweep.core.plan import Plan
from sweep.core.point import Point
from sweep.core.row import COLUMNS, Row
from sweep.core.run_folder import LatestRows, RunFolder


def stranded_rows(run: RunFolder, plan: Plan, rows: Mapping[str, Row]) -> list[Row]:
    """Those of the plan's points that have none among `rows`, or only an earlier attempt."""
    if not run.results_file.exists():
        return []
    # Imported late: a first submission has no need of pyarrow.
    from sweep.results.export import as_records
    from sweep.results.reading.stranded import only_in_results

    points = {point.id: point for point in plan.points}
    attempts = [row["attempt"] for row in rows.values()]
    return [
        _as_its_worker_wrote_it(row, points[row["point_id"]], plan)
        for row in as_records(only_in_results(run, list(rows), attempts))
        if row["point_id"] in points and row["run_id"] == plan.run_id
    ]


def _as_its_worker_wrote_it(row: Row, point: Point, plan: Plan) -> Row:
    """Release 0.1, whose plans have no `run_name`, would take each later column for an axis."""
    whole = dict.fromkeys(COLUMNS) | row
    if plan.run_name is not None:
        return whole
    return {
        name: value for name, value in whole.items() if name in RESERVED or name in point.params
    }


def restore_rows(run: RunFolder, plan: Plan) -> None:
    """Under the run's lock. Workers look only in `rows/`."""
    if run.results_file.exists() and (rows := stranded_rows(run, plan, LatestRows(run).refresh())):
        write_records(rows, new_file(run.rows))
