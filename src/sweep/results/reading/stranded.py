"""Finds the rows that a run's `results.parquet` has and its `rows/` have lost."""

import logging
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.errors import InputError
from sweep.core.run_folder import RunFolder
from sweep.core.status import Status
from sweep.results.reading.parquet import read_keys, read_parquet
from sweep.results.schema import TYPES, combine

_KNOWN = pa.schema({name: TYPES[name] for name in ("point_id", "attempt")})

log = logging.getLogger(__name__)


def only_in_results(
    run: RunFolder, ids: Sequence[str] | pa.ChunkedArray, attempts: Sequence[int] | pa.ChunkedArray
) -> pa.Table:
    """The rows of other points or later attempts than the `ids` and `attempts` of `rows/`."""
    known = pa.table([ids, attempts], schema=_KNOWN).sort_by([("attempt", "descending")])

    def lost(rows: pa.Table) -> pa.ChunkedArray:
        measured = pc.not_equal(rows["status"], Status.PENDING.value)
        latest = known["attempt"].take(pc.index_in(rows["point_id"], known["point_id"]))
        return pc.and_(measured, pc.greater(rows["attempt"].fill_null(1), latest.fill_null(0)))

    try:
        if run.results_file.exists() and pc.any(lost(read_keys(run.results_file))).as_py():
            rows = read_parquet(run.results_file)
            return combine([rows.filter(lost(rows))])
    except InputError as error:
        if not run.rows.exists():
            raise
        log.warning("%s; the run's rows/ are read without it", error)
    return combine([])
