"""Completes the rows of nvSubquadratic's benchmark files, so that they stand beside ours."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.backends import FAMILIES
from sweep.core.point import LENGTH_PARAMS, Params, point_id
from sweep.core.row import SCHEMA, Row
from sweep.core.status import Status
from sweep.results.order import Integers, groups
from sweep.results.reading.conversion import to_table
from sweep.results.rows import default_in, spec_of
from sweep.results.schema import combine
from sweep.workloads.catalog import PARAMETER_COLUMNS

# A mixer's workload, and what the series of the bundled experiments request for it.
MIXERS = {
    "hyena": ("hyena", "auto"),
    "attention": ("attention", "sdpa"),
    "mamba": ("mamba", "auto"),
} | {
    backend.mixer: (workload, backend.name)
    for workload, family in FAMILIES.items()
    for backend in family.backends
    if backend.mixer
}
OTHER = "other"  # the workload of any other mixer
# nvSubquadratic's sweeps vary these, so a default would be a guess. Unless recorded, they are null.
NEVER_ASSUMED = ("hidden_dim", "dtype", "num_heads", "mamba_headdim")

_POINT = ("mixer", "backend", *PARAMETER_COLUMNS)
_CURVE = [name for name in _POINT if name not in LENGTH_PARAMS]
_OUTCOME = ("status", "ms", "mem_gb", "iters")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Curve:
    columns: Row
    chosen: Params  # those that differ from their defaults, the length aside

    def point_id(self, resolution: int) -> str:
        chosen = {**self.chosen, "resolution": resolution}
        return point_id(self.columns["workload"], self.columns["requested"], None, chosen)


def with_defaults(rows: pa.Table, path: Path) -> pa.Table:
    """`rows` are those of one file, in its order. Our own pass unchanged."""
    foreign = rows["point_id"].is_null()
    runs = [
        _as_run(rows.filter(pc.and_(foreign, _is(rows["device"], device))), path)
        for device in pc.unique(rows["device"].filter(foreign))
    ]
    return combine([rows.filter(pc.invert(foreign)), *runs]) if runs else rows


def _is(column: pa.ChunkedArray, value: pa.Scalar) -> pa.ChunkedArray:
    return pc.equal(column, value) if value.is_valid else column.is_null()


def _as_run(rows: pa.Table, path: Path) -> pa.Table:
    """One device's rows. A line that repeats another is dropped."""
    distinct, _ = groups(rows, (*_POINT, *_OUTCOME))
    run_id = _run_id(rows.select([*_POINT, *_OUTCOME, "device"]).take(distinct))
    rows = _with_lengths(rows.take(np.sort(distinct)))
    _, point = groups(rows, _POINT)
    attempt = _occurrence(point)
    if attempt.max() > 1:
        log.warning("%s: measures a point more than once; its last line counts", path)
    # A file has few curves, however many rows, so only the ids are worked out row by row.
    first, curve = groups(rows, _CURVE)
    split_by_backend = _mixers_with_rival_backends(rows, point)
    curves = [_curve(row, split_by_backend) for row in rows.select(_CURVE).take(first).to_pylist()]
    settled = to_table([one.columns for one in curves]).take(curve)
    constants = {"schema": SCHEMA, "run_id": run_id, "experiment": path.stem, "checked": "none"}
    places = zip(curve.tolist(), rows["resolution"].to_pylist(), strict=True)
    return pa.table(
        {name: rows[name] for name in rows.schema.names if name not in _CURVE}
        | {name: settled[name] for name in settled.schema.names}
        | {name: pa.repeat(value, len(rows)) for name, value in constants.items()}
        | {
            "point_id": [curves[index].point_id(resolution) for index, resolution in places],
            "attempt": attempt,
            "cache_mode": pc.if_else(pc.equal(rows["status"], Status.OK.value), "warm", None),
        }
    )


def _with_lengths(rows: pa.Table) -> pa.Table:
    """Either of `data_dim` and `seq_len` gives the other."""
    resolution, data_dim = rows["resolution"], rows["data_dim"]
    for dims in (1, 2, 3):
        fits = pc.equal(pc.power(resolution, dims), rows["seq_len"]).fill_null(True)
        data_dim = pc.coalesce(data_dim, pc.if_else(fits, dims, None))
    data_dim = data_dim.fill_null(1)
    seq_len = pc.coalesce(rows["seq_len"], pc.power(resolution, pc.abs(data_dim)))
    rest = rows.drop_columns(["data_dim", "seq_len"])
    return rest.append_column("data_dim", data_dim).append_column("seq_len", seq_len)


def _run_id(rows: pa.Table) -> str:
    """From the contents, so that a copy of a file is the same run and a namesake is not."""
    digest = hashlib.sha256()
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if column.null_count < len(column):
            texts = column.cast(pa.string()).fill_null("").combine_chunks()
            whole = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), ",")
            digest.update(name.encode() + whole[0].as_buffer().to_pybytes())
    return f"imported-{digest.hexdigest()[:8]}"


def _mixers_with_rival_backends(rows: pa.Table, point: Integers) -> list[str]:
    """Backends that take turns along a curve are one series; those that share a point are not."""
    first, place = groups(rows, ("mixer", *PARAMETER_COLUMNS))
    return list(rows["mixer"].filter(point != point[first][place]).unique().to_pylist())


def _curve(row: Row, split_by_backend: list[str]) -> _Curve:
    workload, usual = MIXERS.get(row["mixer"], (OTHER, "auto"))
    backend = row["backend"] or (None if usual == "auto" else usual)
    requested = backend or usual
    # Nothing says which of its recorded settings an unknown mixer takes, so all are kept.
    recorded = [
        name for name in PARAMETER_COLUMNS if workload == OTHER and row.get(name) is not None
    ]
    params: Row = {name: row[name] for name in recorded}
    chosen = params | {"mixer": row["mixer"]} if workload == OTHER else {}
    for parameter in spec_of(workload).parameters:
        name, default = parameter.name, default_in(params, parameter)
        value = row.get(name)
        if value is None and name not in NEVER_ASSUMED:
            value = default
        elif isinstance(value, str):
            value = parameter.aliases.get(value.lower(), value.lower())
        if name not in LENGTH_PARAMS:
            params[name] = value
        if value != default:
            chosen[name] = value
    label = requested if row["mixer"] in split_by_backend else usual
    other = row["mixer"] if label == usual else f"{row['mixer']}/{label}"
    names = {
        "series": other if workload == OTHER else f"{workload}/{label}",
        "workload": workload,
        "mixer": row["mixer"],
        "requested": requested,
        "backend": backend,
    }
    return _Curve(names | params, chosen)


def _occurrence(group: Integers) -> Integers:
    """1 for a group's first member, 2 for its second, and so on."""
    order = np.argsort(group, kind="stable")
    counts = np.empty_like(group)
    counts[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order]) + 1
    return counts
