"""Many sources to one typed table, with one row for each point of each run."""

import os
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.errors import InputError
from sweep.core.run_folder import RunFolder
from sweep.results.axis_columns import with_axis_columns
from sweep.results.copies import told_apart
from sweep.results.export import write_parquet
from sweep.results.order import kept_in_order
from sweep.results.reading.sources import KINDS, Source, is_whole, read_all
from sweep.results.reading.upgrade import upgraded
from sweep.results.schema import combine
from sweep.results.series_order import stored_order, with_order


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
    return _collated(_read(sources))


def collate_named(sources: Iterable[Source]) -> pa.Table:
    """As `collate`, but a run that recorded no name, as in release 0.1, gets its folder's."""
    tables = _read(sources)
    folders = sorted((path.resolve().name, path) for path in tables if path.is_dir())
    names = {i: name for name, path in folders for i in tables[path]["run_id"].unique().to_pylist()}
    table = _collated(tables)
    places = pc.index_in(table["run_id"], pa.array(names, pa.string()))
    filled = pc.coalesce(table["run_name"], pa.array(names.values(), pa.string()).take(places))
    return table.set_column(table.schema.get_field_index("run_name"), "run_name", filled)


def _collated(tables: dict[Path, pa.Table]) -> pa.Table:
    """Empties `tables`, so that their memory is free before the rows are sorted."""
    order, table = stored_order(*tables.values()), combine(list(tables.values()))
    tables.clear()
    table = upgraded(table)
    kept, schema, columns = kept_in_order(table), table.schema, table.columns
    del table
    # Reordering column by column holds one copy of the rows in memory, not two. The largest go
    # first, as the allocator holds on to more and more of what is freed.
    for index in sorted(range(len(columns)), key=lambda index: -columns[index].nbytes):
        pa.default_memory_pool().release_unused()
        is_empty = columns[index].null_count == len(columns[index])
        columns[index] = columns[index][: len(kept)] if is_empty else columns[index].take(kept)
    return with_order(pa.table(columns, schema=schema), order)


def collate_run(run: RunFolder) -> pa.Table:
    """Writes the run's `results.parquet`. Safe while its workers write."""
    table = collate([run.root])
    write_parquet(with_axis_columns(table), run.results_file)
    return table


def _read(sources: Iterable[Source]) -> dict[Path, pa.Table]:
    tables = read_all(sources)
    wholes = {path: table for path, table in tables.items() if is_whole(path)}
    return tables | told_apart(wholes)
