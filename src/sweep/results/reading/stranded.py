"""Finds the rows that a run's `results.parquet` has and its `rows/` have lost."""

import logging
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.errors import InputError
from sweep.core.run_folder import RunFolder
from sweep.core.status import Status
from sweep.results.reading.parquet import read_keys, read_parquet
from sweep.results.schema import combine

log = logging.getLogger(__name__)


def only_in_results(run: RunFolder, present: Sequence[str] | pa.ChunkedArray) -> pa.Table:
    """`present` are the ids of the points that have a row in `rows/`."""
    known = pa.array(present, pa.string()) if isinstance(present, Sequence) else present

    def lost(rows: pa.Table) -> pa.ChunkedArray:
        measured = pc.not_equal(rows["status"], Status.PENDING.value)
        return pc.and_not(measured, pc.is_in(rows["point_id"], known))

    try:
        if run.results_file.exists() and pc.any(lost(read_keys(run.results_file))).as_py():
            rows = read_parquet(run.results_file)
            return combine([rows.filter(lost(rows))])
    except InputError as error:
        if not run.rows.exists():
            raise
        log.warning("%s; the run's rows/ are read without it", error)
    return combine([])
