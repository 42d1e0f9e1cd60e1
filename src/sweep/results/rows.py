"""A table's rows as dictionaries, and the words that name one."""

import json
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import pyarrow as pa

from sweep.backends import FAMILIES, Backend
from sweep.core.module_axes import MODULE, MODULE_AXES, Axes, decode_axes
from sweep.core.point import LENGTH_PARAMS, Scalar, format_extents
from sweep.core.row import COLUMNS, Row
from sweep.core.status import Status
from sweep.core.units import format_size
from sweep.workloads.catalog import PARAMETER_COLUMNS, SPECS
from sweep.workloads.spec import Parameter, Spec

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
PointName = tuple[str, bool]  # a name, and whether it is that of a module's axis

_MIXING = {"no_mixing": "mixes no tokens", "mixes_batch": "mixes the samples of a batch"}


def to_rows(table: pa.Table, columns: Iterable[str] = COLUMNS) -> list[Row]:
    """The parameters and the fixed columns named. A row has no key for what is null.

    Unequal extents stand in `resolution` as they do in a point: as text, such as 16x90x160.
    """
    wanted = {*columns, *PARAMETER_COLUMNS, MODULE_AXES, "derived"}
    if "extents" in table.schema.names and table["resolution"].null_count:
        wanted.add("extents")
    rows = as_dicts(table, wanted)
    for row in rows:
        if "resolution" not in row and row.get("extents"):
            row["resolution"] = format_extents(row["extents"])
    return rows


def as_dicts(table: pa.Table, wanted: Container[str]) -> list[Row]:
    rows: list[Row] = [{} for _ in range(len(table))]
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if name in wanted and column.null_count < len(table):
            for row, value in zip(rows, column.to_pylist(), strict=True):
                if value is not None:
                    row[name] = value
    return rows


def status_counts(table: pa.Table) -> dict[str, int]:
    counts = {one["values"]: one["counts"] for one in table["status"].value_counts().to_pylist()}
    return {status.value: counts[status] for status in Status if status in counts}


def module_axes(row: Row) -> Axes:
    return decode_axes(row.get(MODULE_AXES)) or {}


def module_call(row: Row) -> dict[str, Any]:
    """The column `module` by the keys of the user's series, such as `module.num_heads`."""

    def leaves(path: str, node: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(node, dict) and node:
            for key, item in node.items():
                yield from leaves(f"{path}.{key}".lstrip("."), item)
        else:
            yield path, json.dumps(node) if node is None or isinstance(node, list | dict) else node

    with suppress(KeyError, ValueError):
        return dict(leaves("", json.loads(row["module"])))
    return {}


def cpu_threads(row: Row) -> int | str | None:
    """None unless it was timed on a CPU. Earlier versions took every core, and kept no count."""
    is_timed_on_cpu = "ms" in row and row.get("device", "").startswith("CPU")
    return row.get("cpu_threads", "uncounted" if is_timed_on_cpu else None)


def parameters(row: Row) -> dict[str, Any]:
    """Its workload's, and its module's own axes, which are not among the row's keys."""
    return {**{name: row[name] for name in row if name in PARAMETER_COLUMNS}, **module_axes(row)}


def parameter(row: Row, name: str) -> Any:
    """One of `parameters`, or None."""
    return module_axes(row).get(name, row.get(name) if name in PARAMETER_COLUMNS else None)


def length(row: Row) -> int:
    """Zero for a workload without one."""
    return max(int(row.get("seq_len", 0)), 0)


def derived(row: Row) -> dict[str, Any]:
    """The parameters that were worked out for its point, and those that follow them."""
    if not (names := row.get("derived")):
        return {}
    others = {name: value for name, value in row.items() if name not in names}
    led = (one.name for one in followers(row) if default_in(others, one) is None)
    return {name: parameter(row, name) for name in (*names, *led)}


def is_launch_bound(row: Row) -> bool:
    """Its `ms` is then the host's time, and says little of its kernels."""
    return row["status"] == Status.OK and has_warning(row, "launch_bound")


def has_warning(row: Row, kind: str) -> bool:
    return any(warning and warning["kind"] == kind for warning in row.get("warnings", ()))


def mixing_faults(rows: Sequence[Row]) -> list[str]:
    """What a user's layer does that no mixer would, in words."""
    return [words for kind, words in _MIXING.items() if any(has_warning(r, kind) for r in rows)]


def mixing_notes(rows: Iterable[Row]) -> list[str]:
    """They belong beside any ratio: a layer in the wrong layout often runs, and looks fast."""
    return [
        f"{series} {' and '.join(faults)}. If that is not meant, check its layout."
        for series, some in group_by(rows, lambda row: row["series"]).items()
        if (faults := mixing_faults(some))
    ]


def settings(row: Row) -> dict[str, Any]:
    """The parameters that stay the same along a curve."""
    along = (*LENGTH_PARAMS, *derived(row)) if length(row) else ()
    return {name: value for name, value in parameters(row).items() if name not in along}


def spec_of(workload: str) -> Spec:
    """An unknown one, such as an imported row's, takes what any layer takes."""
    return SPECS.get(workload, SPECS[MODULE])


def backend_of(workload: str, name: str) -> Backend | None:
    """None for a chain, and for what only imported rows or another release have."""
    return FAMILIES[workload].by_name.get(name) if workload in FAMILIES else None


def default_in(values: Mapping[str, Any], of: Parameter) -> Scalar | None:
    """None where it follows from a parameter that is not among `values`."""
    try:
        return of.default_for({name: value for name, value in values.items() if value is not None})
    except KeyError:
        return None


def is_default(row: Row, name: str) -> bool:
    known = () if name in module_axes(row) else spec_of(row["workload"]).parameters
    return any(default_in(row, one) == row[name] for one in known if one.name == name)


def followers(row: Row) -> list[Parameter]:
    """Those that have the default which other parameters give them, as `num_kv_heads` may."""
    varied = (one for one in spec_of(row["workload"]).parameters if callable(one.default))
    return [one for one in varied if one.name in row and default_in(row, one) == row[one.name]]


def left_at_default(rows: Iterable[Row], name: str) -> bool:
    return all(is_default(row, name) for row in rows if parameter(row, name) is not None)


def measured(row: Row, column: str) -> float | None:
    """The value, if it can go on a logarithmic axis or into a ratio."""
    value: float = row.get(column, 0)
    return value if row["status"] == Status.OK and value > 0 else None


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def group_by_stated(items: Iterable[T], stated: Callable[[T], Mapping[str, Any]]) -> list[list[T]]:
    """An item that states less joins the first group that it fits, after the others."""
    groups: list[list[T]] = []
    for item in sorted(items, key=lambda item: -len(stated(item))):
        fitting = (one for one in groups if stated(item).items() <= stated(one[0]).items())
        if group := next(fitting, None):
            group.append(item)
        else:
            groups.append([item])
    return groups


def varying(records: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys that have more than one value among the records that have them."""
    first: dict[str, Any] = {}
    found = set()
    for record in records:
        found |= {key for key, value in record.items() if first.setdefault(key, value) != value}
    return [key for key in first if key in found]


def format_value(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return format_size(value) if name == "seq_len" else str(value)


def format_settings(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={format_value(name, value)}" for name, value in values.items())


def distinguishing_names(rows: Sequence[Row]) -> list[str]:
    """The parameters that tell the rows' points apart, and always the length.

    Not one that only follows another by its default, as `causal` follows `data_dim`.
    """
    names = [
        name
        for name in varying([parameters(row) for row in rows])
        if name not in LENGTH_PARAMS and not left_at_default(rows, name)
    ]
    return [*names, "seq_len"]


def point_names(rows: Sequence[Row]) -> list[PointName]:
    """For `format_point`. A module's axis does not bring in the parameter of the same name."""
    *ours, last = distinguishing_names([row | {MODULE_AXES: None} for row in rows])
    theirs = varying([module_axes(row) for row in rows])
    return [*((n, False) for n in ours), *((n, True) for n in theirs), (last, False)]


def format_point(point: Row, names: Iterable[PointName]) -> str:
    known, axes = parameters(point), module_axes(point)
    by_resolution = "seq_len" not in known or isinstance(known.get("resolution"), str)
    own = (name for name, is_axis in names if is_axis == (name in axes))
    shown = ["resolution" if n == "seq_len" and by_resolution else n for n in own]
    return format_settings({name: known[name] for name in shown if name in known})
