"""Completes the rows of nvSubquadratic's benchmark files, so that they stand beside ours."""

import hashlib
import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.errors import InputError, suggest
from sweep.core.point import point_id
from sweep.core.row import SCHEMA, Row
from sweep.core.status import Status
from sweep.results.order import Integers, groups
from sweep.results.records import to_table
from sweep.results.schema import combine
from sweep.workloads.catalog import PARAMETER_COLUMNS, SPECS

# A mixer's workload, and what the series of the bundled experiments request for it.
MIXERS = {
    "hyena": ("hyena", "auto"),
    "attention": ("attention", "sdpa"),
    "flex": ("attention", "flex"),
    "fa4": ("attention", "fa4"),
    "mamba": ("mamba", "auto"),
}
# The peer's sweeps change these, so a default would be a guess. Unless recorded, they stay null.
NEVER_ASSUMED = ("hidden_dim", "dtype", "num_heads", "mamba_headdim")

_POINT = ("mixer", "backend", *PARAMETER_COLUMNS)
_OUTCOME = ("status", "ms", "mem_gb", "iters")

log = logging.getLogger(__name__)


def with_defaults(rows: pa.Table, path: Path) -> pa.Table:
    """`rows` are those of one file, in its order. Our own pass unchanged."""
    if not rows["point_id"].null_count:
        return rows
    foreign = rows.filter(rows["point_id"].is_null())
    runs = [
        _as_run(foreign.filter(_is(foreign["device"], device)), path)
        for device in pc.unique(foreign["device"])
    ]
    return combine([rows.filter(rows["point_id"].is_valid()), *runs])


def _is(column: pa.ChunkedArray, value: pa.Scalar) -> pa.ChunkedArray:
    return pc.equal(column, value) if value.is_valid else column.is_null()


def _as_run(rows: pa.Table, path: Path) -> pa.Table:
    """One device's rows. A line that repeats another is dropped."""
    distinct, _ = groups(rows, (*_POINT, *_OUTCOME))
    run_id = _run_id(rows.select([*_POINT, *_OUTCOME, "device"]).take(distinct))
    if len(distinct) < len(rows):
        rows = rows.take(np.sort(distinct))
    first, point = groups(rows, _POINT)
    recorded = [name for name in _POINT if rows[name].null_count < len(rows)]
    points = [_identify(row, path) for row in rows.select(recorded).take(first).to_pylist()]
    _name_series(points)
    if len(points) < len(rows):
        log.warning("%s: measures a point more than once; its last line counts", path)
    constants = {"schema": SCHEMA, "run_id": run_id, "experiment": path.stem, "checked": "none"}
    settled = to_table(points).take(point)
    columns = {name: rows[name] for name in rows.schema.names if name not in PARAMETER_COLUMNS}
    columns |= {name: settled[name] for name in settled.schema.names}
    columns |= {name: pa.repeat(value, len(rows)) for name, value in constants.items()}
    columns["attempt"] = _occurrence(point)
    timed = pc.equal(rows["status"], Status.OK.value)
    columns["cache_mode"] = pc.if_else(timed, "warm", None)
    return pa.table(columns)


def _run_id(rows: pa.Table) -> str:
    """From the contents, so that a copy of a file is the same run and a namesake is not."""
    digest = hashlib.sha256()
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if column.null_count < len(column):
            texts = column.cast(pa.string()).fill_null("").combine_chunks()
            whole = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), ",")
            digest.update(name.encode() + whole[0].as_buffer().to_pybytes())
    return f"imported-{digest.hexdigest()[:8]}"


def _identify(row: Row, path: Path) -> Row:
    if row["mixer"] not in MIXERS:
        raise InputError(f"{path}: mixer: {row['mixer']!r}. {suggest(row['mixer'], MIXERS)}")
    workload, requested = MIXERS[row["mixer"]]
    backend = row.get("backend") or (None if requested == "auto" else requested)
    given = row | {"data_dim": row.get("data_dim") or _data_dim(row)}
    params: Row = {}
    chosen = {}
    for parameter in SPECS[workload].parameters:
        name, default = parameter.name, parameter.default_for(params)
        value = given.get(name)
        if value is None and name not in NEVER_ASSUMED:
            value = default
        elif isinstance(value, str):
            value = parameter.aliases.get(value.lower(), value.lower())
        params[name] = value
        if value != default:
            chosen[name] = value
    return params | {
        "seq_len": row.get("seq_len") or SPECS[workload].derived["seq_len"](params),
        "point_id": point_id(workload, backend or requested, None, chosen),
        "series": f"{workload}/{requested}",
        "workload": workload,
        "requested": backend or requested,
        "backend": backend,
    }


def _data_dim(row: Row) -> int | None:
    return next((n for n in (1, 2, 3) if row["resolution"] ** n == row.get("seq_len")), None)


def _name_series(points: list[Row]) -> None:
    """Backends that take turns along a curve are one series; those that share a point are not."""
    seen: dict[tuple[object, ...], str] = {}
    contested = set()
    for point in points:
        key = (point["series"], *map(point.get, PARAMETER_COLUMNS))
        if seen.setdefault(key, point["requested"]) != point["requested"]:
            contested.add(point["series"])
    for point in points:
        if point["series"] in contested:
            point["series"] = f"{point['workload']}/{point['requested']}"


def _occurrence(group: Integers) -> Integers:
    """1 for a group's first member, 2 for its second, and so on."""
    order = np.argsort(group, kind="stable")
    counts = np.empty_like(group)
    counts[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order]) + 1
    return counts
