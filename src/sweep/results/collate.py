"""Many sources to one typed table, with one row for each point of each run."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from sweep.core.errors import InputError
from sweep.core.run_folder import RunFolder
from sweep.results.axis_columns import with_axis_columns
from sweep.results.copies import told_apart
from sweep.results.export import write_parquet
from sweep.results.order import kept_in_order
from sweep.results.reading.sources import KINDS, Source, is_whole, read_all
from sweep.results.reading.upgrade import upgraded
from sweep.results.schema import combine


def load(*sources: Source | Iterable[Source]) -> pa.Table:
    """Reads run folders, folders of runs, JSONL (sweep's or nvSubquadratic's) and Parquet.

    Keeps each point's highest attempt within each run, and gives a `pending` row to a planned
    point that has none. A damaged line is logged as a warning and left out.
    """
    flat: list[Source] = []
    for source in sources:
        flat += [source] if isinstance(source, str | os.PathLike) else source
    if not flat:
        raise InputError(f"Nothing to load. Give {KINDS}.")
    return with_axis_columns(collate(flat))


def collate(sources: Iterable[Source]) -> pa.Table:
    """As `load`, for sweep's own use: modules' axes stand only in `module_axes`."""
    table = upgraded(_joined(read_all(sources)))
    kept, schema, columns = kept_in_order(table), table.schema, table.columns
    # Reordering column by column holds one copy of the rows in memory, not two.
    del table
    for index in range(len(columns)):
        pa.default_memory_pool().release_unused()
        columns[index] = columns[index].take(kept)
    return pa.table(columns, schema=schema)


def collate_run(run: RunFolder) -> pa.Table:
    """Writes the run's `results.parquet`. Safe while its workers write."""
    table = collate([run.root])
    write_parquet(with_axis_columns(table), run.results_file)
    return table


def _joined(tables: Mapping[Path, pa.Table]) -> pa.Table:
    wholes = {path: table for path, table in tables.items() if is_whole(path)}
    return combine(list({**tables, **told_apart(wholes)}.values()))
