"""Keeps apart the copies of a run that were measured further, each on its own.

They share a `run_id`, so only one row of each point would be kept. They are known by different
measurements for the same attempt of a point. A copy that is merely older has none.
"""

import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.results.order import ATTEMPT, MEASUREMENT, groups
from sweep.results.schema import combine

# A copy's measurements, as text that starts with their time, by point and attempt.
Claims = dict[tuple[str, int], set[str]]

log = logging.getLogger(__name__)


def told_apart(tables: Mapping[Path, pa.Table]) -> dict[Path, pa.Table]:
    """The copy that measured first keeps the id. Each other one gets a suffix from its rows."""
    renamed = dict(tables)
    for run_id, by_path in _contested(tables).items():
        agreeing: dict[str, list[Path]] = {}  # the copies that share each id
        for path in sorted(by_path, key=lambda path: (_earliest(by_path[path]), path)):
            claims = by_path[path]
            fitting = (
                n for n, paths in agreeing.items() if all(_agree(claims, by_path[p]) for p in paths)
            )
            mark = hashlib.sha256(_earliest(claims).encode()).hexdigest()[:6]
            name = next(fitting, f"{run_id}-{mark}" if agreeing else run_id)
            agreeing.setdefault(name, []).append(path)
            if name != run_id:
                renamed[path] = _with_id(renamed[path], run_id, name)
                log.warning(
                    "%s and %s are copies of the run %s that have since been measured apart. "
                    "Both are kept, the second as the run %s",
                    *(agreeing[run_id][0], path, run_id, name),
                )
    return renamed


def original_id(run_id: str) -> str:
    """Without the suffix that `told_apart` gave it."""
    return re.sub(r"-[0-9a-f]{6}$", "", run_id)


def _contested(tables: Mapping[Path, pa.Table]) -> dict[str, dict[Path, Claims]]:
    """By run, the attempts that have more than one measurement."""
    holders = Counter(i for table in tables.values() for i in table["run_id"].unique().to_pylist())
    if max(holders.values(), default=0) < 2:
        return {}
    names = [*ATTEMPT, *MEASUREMENT]
    rows = pa.concat_tables(combine([table]).select(names) for table in tables.values())
    paths = list(tables)
    source = np.repeat(np.arange(len(paths)), [len(table) for table in tables.values()])
    _, attempt = groups(rows, ATTEMPT)
    distinct, _ = groups(rows, names)
    chosen = np.flatnonzero(np.bincount(attempt[distinct])[attempt] > 1)
    found: dict[str, dict[Path, Claims]] = defaultdict(
        lambda: defaultdict(lambda: defaultdict(set))
    )
    for index, row in zip(source[chosen], rows.take(chosen).to_pylist(), strict=True):
        measurement = " ".join(str(row[name]) for name in MEASUREMENT)
        found[row["run_id"]][paths[index]][row["point_id"], row["attempt"]].add(measurement)
    return found


def _earliest(claims: Claims) -> str:
    return min(map(min, claims.values()))


def _agree(one: Claims, other: Claims) -> bool:
    return all(one[attempt] & other[attempt] for attempt in one.keys() & other.keys())


def _with_id(table: pa.Table, old: str, new: str) -> pa.Table:
    ids = pc.if_else(pc.equal(table["run_id"], old), new, table["run_id"])
    return table.set_column(table.schema.get_field_index("run_id"), "run_id", ids)
