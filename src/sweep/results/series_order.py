"""The order in which experiments name their series. A table keeps it in its metadata."""

import json
from collections.abc import Sequence

import pyarrow as pa

_KEY = b"sweep.series"


def stored_order(*tables: pa.Table) -> list[str]:
    """The first table to name a series places it."""
    orders = (json.loads((table.schema.metadata or {}).get(_KEY, "[]")) for table in tables)
    return list(dict.fromkeys(series for order in orders for series in order))


def with_order(table: pa.Table, order: Sequence[str]) -> pa.Table:
    return table.replace_schema_metadata({_KEY: json.dumps(order)})


def rank_in(order: Sequence[str], series: str) -> int:
    """A series that it lacks comes last."""
    return order.index(series) if series in order else len(order)
