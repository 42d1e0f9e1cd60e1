"""Keeps one row for each point of each run, in an order that does not depend on the sources'."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.module_axes import MODULE_AXES, decode_axes
from sweep.core.point import LENGTH_PARAMS, Scalar
from sweep.core.status import Status
from sweep.workloads.catalog import PARAMETER_COLUMNS

Integers = npt.NDArray[np.int64]

_LABELS = ("experiment", "run_id", "case_name", "series")
ATTEMPT = ("run_id", "point_id", "attempt")
MEASUREMENT = ("started_at", "status", "ms")
# Two workers can write the same attempt of a point. The earlier one counts.
_TIE_BREAKS = (*MEASUREMENT, "mem_gb", "host", "experiment", "detail")

log = logging.getLogger(__name__)


def natural(text: str) -> list[Any]:
    """A sort key under which d2 comes before d10."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [(int(part), part) if index % 2 else part for index, part in enumerate(parts)]


def numbers_first(value: Scalar) -> tuple[bool, Scalar]:
    """A sort key for an axis that may hold both numbers and text."""
    return isinstance(value, str), value


def _by_axes(text: str) -> list[Any]:
    return sorted((name, numbers_first(v)) for name, v in (decode_axes(text) or {}).items())


_SORT_KEYS = {**dict.fromkeys(_LABELS, natural), MODULE_AXES: _by_axes}


def kept_in_order(table: pa.Table) -> Integers:
    """The index of each point's highest attempt: by run, case and series, then along each curve."""
    kept = _latest(table)
    return kept[np.argsort(_joint_ranks(_sort_keys(table), len(table))[kept], kind="stable")]


def _sort_keys(table: pa.Table) -> Iterator[Integers]:
    """What was worked out for a point changes along its curve, so it comes after the length."""
    fixed = [name for name in PARAMETER_COLUMNS if name not in LENGTH_PARAMS]
    names, owners = pc.list_flatten(table["derived"]), pc.list_parent_indices(table["derived"])
    late = []
    for name in (*_LABELS, *fixed, MODULE_AXES):
        ranks = _ranks(table[name], _SORT_KEYS.get(name))
        among = pc.is_in(names, pa.array(fixed if name == MODULE_AXES else [name]))
        if len(deriving := owners.filter(pc.invert(among) if name == MODULE_AXES else among)):
            late.append(ranks.copy())
            ranks[np.asarray(deriving)] = 0
        yield ranks
    yield from (_ranks(table[name]) for name in ("seq_len", "resolution"))
    yield from late


def groups(table: pa.Table, names: Iterable[str]) -> tuple[Integers, Integers]:
    """Groups the rows that agree in these columns: each group's first row, and each row's group."""
    group = _joint_ranks((_ranks(table[name]) for name in names), len(table))
    return np.unique(group, return_index=True)[1], group


def _latest(table: pa.Table) -> Integers:
    """In the order of the point ids, which then settles rows that are otherwise alike."""
    _, point = groups(table, ("point_id", "run_id"))
    pending = np.asarray(pc.equal(table["status"], Status.PENDING.value), np.int64)
    ties = {name: _ranks(table[name]) for name in reversed(_TIE_BREAKS)}
    attempt = _ranks(table["attempt"])
    order = np.lexsort([*ties.values(), -attempt, pending, point])
    kept = order[np.unique(point[order], return_index=True)[1]]
    winner = kept[point]
    differs = np.logical_or.reduce([ties[name] != ties[name][winner] for name in MEASUREMENT])
    if twice := len(np.unique(point[differs & (attempt == attempt[winner])])):
        log.warning(
            "%d of the points have two different rows for one attempt, and the earlier one counts. "
            "If the files are from copies of a run, give the copies' folders to keep both",
            twice,
        )
    return kept


def _ranks(column: pa.ChunkedArray, key: Callable[[str], Any] | None = None) -> Integers:
    """Numbers from 0 that sort as the values do, with null first."""
    values = pc.unique(column).drop_null().sort()
    if len(values) + bool(column.null_count) < 2:
        return np.zeros(len(column), np.int64)
    if key is not None:
        values = pa.array(sorted(values.to_pylist(), key=key))
    return np.asarray(pc.index_in(column, values).fill_null(-1), np.int64) + 1


def _joint_ranks(keys: Iterable[Integers], length: int) -> Integers:
    """One rank for each row that sorts as its keys do, first key first."""

    def join(first: Integers, second: Integers) -> Integers:
        return np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)[1]

    return reduce(join, (key for key in keys if key.any()), np.zeros(length, np.int64))
