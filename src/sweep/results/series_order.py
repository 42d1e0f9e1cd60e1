"""The order in which experiments name their series. A Parquet file keeps it in its metadata."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sweep.core.plan import Plan
from sweep.core.run_folder import RunFolder
from sweep.results.reading.parquet import is_parquet

_KEY = b"sweep.series"


def planned_order(plan: Plan) -> list[str]:
    return list(dict.fromkeys((*plan.definitions, *(point.series for point in plan.points))))


def stored_order(paths: Iterable[Path]) -> list[str]:
    """That of run folders and Parquet files. The first to name a series places it."""
    return list(dict.fromkeys(chain.from_iterable(map(_order_in, paths))))


def with_order(table: pa.Table, order: Sequence[str]) -> pa.Table:
    return table.replace_schema_metadata({_KEY: json.dumps(order)})


def rank_in(order: Sequence[str], series: str) -> int:
    """A series that it lacks comes last."""
    return order.index(series) if series in order else len(order)


def _order_in(path: Path) -> list[str]:
    if path.is_dir():
        return planned_order(RunFolder(path).read_plan())
    if not is_parquet(path):
        return []
    with pa.OSFile(bytes(path)) as file:
        metadata = pq.read_schema(file).metadata or {}
    return list(json.loads(metadata.get(_KEY, "[]")))
