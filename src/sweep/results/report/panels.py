"""Sorts rows into panels, each a problem that the series share, and each panel's into curves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sweep.core.point import LENGTH_PARAMS
from sweep.core.row import Row
from sweep.core.units import format_size
from sweep.results.curves import (
    LENGTH,
    curve_key,
    curve_settings,
    has_position,
    moved_to,
    position,
    unstacked,
    x_of,
)
from sweep.results.order import natural, numbers_first
from sweep.results.pairing import namesakes
from sweep.results.report.x_axis import length_unit
from sweep.results.rows import (
    distinguishing_names,
    format_settings,
    group_by,
    group_by_stated,
    left_at_default,
    length,
    measured,
    parameter,
    parameters,
    varying,
)
from sweep.results.runs import Run, runs_of
from sweep.results.series_order import rank_in

# Rows that differ in one of these were not measured alike, and never share a curve.
ORIGIN = ("device", "code_hash", "image", "cache_mode")
# Curves are told apart by the first of these that can: a run's name says more than a hash.
_TELLING = ("device", "cache_mode", "run_id", "image", "code_hash")
WORKED_OUT = "worked out"

_PASSES = {False: "forward", True: "forward and backward"}
_IN_WORDS = {"data_dim", LENGTH}

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Curve:
    series: str
    qualifier: str  # what tells it from the other curves of its series
    rows: Sequence[Row]  # from left to right
    rank: int = 0  # of its series, in the experiment's order
    level: bool = False  # it does not take the x axis's parameter: its one row stands at each value
    run_rank: int = 0  # by date, where its run is named

    @property
    def label(self) -> str:
        return f"{self.series} ({self.qualifier})" if self.qualifier else self.series

    @property
    def order(self) -> tuple[int, int, list[Any]]:
        return self.rank, self.run_rank, natural(self.label)

    @property
    def points(self) -> Sequence[Row]:
        """Its rows, each once."""
        return self.rows[:1] if self.level else self.rows

    def with_value(self, column: str) -> list[Row]:
        return [row for row in self.rows if measured(row, column) is not None]

    def between(self, first: float, last: float) -> list[Row]:
        return [row for row in self.rows if first <= position(row) <= last]


@dataclass(frozen=True)
class Panel:
    title: str
    case: str  # the names of the cases that its rows come from
    curves: Sequence[Curve]
    named: Sequence[str]  # the settings that its title gives

    @property
    def rows(self) -> list[Row]:
        return [row for curve in self.curves for row in curve.rows]

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.case})" if self.case else self.title

    @property
    def x(self) -> str:
        return x_of(self.curves[0].rows[0])

    @property
    def positions(self) -> list[float]:
        return _positions(self.rows)

    @property
    def has_x_axis(self) -> bool:
        return len(self.positions) > 1


def one_per_label(curves: Iterable[Curve]) -> list[Curve]:
    return sorted({curve.label: curve for curve in curves}.values(), key=lambda curve: curve.order)


def arrange(rows: Sequence[Row], order: Sequence[str] = ()) -> list[Panel]:
    """Series stand in `order`, and then by name."""
    families = group_by(rows, _family)
    groups = [group for key in sorted(families) for group in _panel_rows(families[key])]
    shared = [_shared_settings(group) for group in groups]
    curves = [_curves(group) for group in groups]
    distinguishing, runs = _distinguishing_traits(curves), runs_of(rows)
    differing = {*varying(shared)} & {*distinguishing_names(rows), "resolution"} - _IN_WORDS
    by_workload = len({workload for workload, _ in families}) > 1
    named = {key: differing - _unused(members) for key, members in families.items()}
    return [
        Panel(
            _title(group, one, named[_family(group[0])], by_workload),
            _case_names(group),
            sorted(
                (_curve(part, distinguishing, runs, order, _positions(group)) for part in parts),
                key=lambda curve: curve.order,
            ),
            [name for name in one if name in named[_family(group[0])]],
        )
        for group, one, parts in zip(groups, shared, curves, strict=True)
    ]


def _family(row: Row) -> tuple[str, int]:
    """Layers with a length can be set side by side. Other workloads have nothing in common."""
    axes = 0 if x_of(row) == "data_dim" else row.get("data_dim", 0)
    return "" if length(row) else row["workload"], axes


def _positions(rows: Iterable[Row]) -> list[float]:
    return sorted({position(row) for row in rows if has_position(row)})


def _panel_rows(family: Sequence[Row]) -> list[Sequence[Row]]:
    """Without a length there are many panels, so those of a case stand together."""
    groups = list(_split(family))
    if length(family[0]):
        return groups
    return [group for alike in group_by(groups, _case_names).values() for group in alike]


def _unused(family: Sequence[Row]) -> set[str]:
    """A kernel has many settings. Its titles leave out those that the family never sets."""
    names = () if length(family[0]) else parameters(family[0]).keys() - {"dtype"}
    return {name for name in names if left_at_default(family, name)}


def _case_names(rows: Sequence[Row]) -> str:
    """`d2` adds nothing to the title `2D`."""
    names = {row.get("case_name") for row in rows} - {f"d{rows[0].get('data_dim')}"}
    return ", ".join(sorted(filter(None, names), key=natural))


def _settings(row: Row) -> dict[str, Any]:
    return curve_settings(row) | dict.fromkeys(_worked_out(row), WORKED_OUT)


def _setting(row: Row, name: str) -> Any:
    return WORKED_OUT if name in _worked_out(row) else parameter(row, name)


def _worked_out(row: Row) -> list[str]:
    """Beside a fixed value, a formula counts as one more value of its parameter."""
    names = row.get("derived", ()) if length(row) or has_position(row) else ()
    return [name for name in names if name not in LENGTH_PARAMS]


def _split(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    for name in varying([_settings(row) for row in rows]):
        if name == LENGTH or _is_shared_axis(rows, name):
            parts = group_by(rows, partial(_setting, name=name))
            for value in sorted(parts, key=numbers_first):
                yield from _split(parts[value])
            return
    yield from unstacked(rows)


def _is_shared_axis(rows: Sequence[Row], name: str) -> bool:
    """As opposed to a parameter that a series sets for itself, or a workload by its default."""
    lacking = any(name not in _settings(row) for row in rows)
    if lacking or left_at_default(rows, name) or name in namesakes(rows):
        return False
    for run in group_by(rows, lambda row: row["run_id"]).values():
        by_series = group_by(run, lambda row: row["series"]).values()
        values = [frozenset(_setting(row, name) for row in series) for series in by_series]
        if len(set(values)) > 1 and sum(len(some) > 1 for some in values) < 2:
            return False
    return True


def _shared_settings(rows: Sequence[Row]) -> dict[str, Any]:
    return {
        name: value
        for name, value in _settings(rows[0]).items()
        if all(_setting(row, name) == value for row in rows)
    }


def _title(rows: Sequence[Row], shared: Settings, names: set[str], by_workload: bool) -> str:
    lengths = {length(row) for row in rows}
    shapes = {row.get("resolution") for row in rows}
    x, positions = x_of(rows[0]), _positions(rows)
    alone = len(positions) == 1 and x not in LENGTH_PARAMS
    tokens = length_unit(rows)
    parts = [
        rows[0]["workload"] if by_workload and lengths == {0} else "",
        f"{shared['data_dim']}D" if "data_dim" in shared else "",
        f"{x}={positions[0]}" if alone else "",
        format_settings(
            {name: value for name, value in shared.items() if name in names - {"backward"}}
        ),
        _PASSES[shared["backward"]] if "backward" in names & shared.keys() else "",
        next((shape for shape in shapes if isinstance(shape, str) and len(shapes) == 1), ""),
        f"{format_size(max(lengths))} {tokens}" if len(lengths) == 1 and 0 not in lengths else "",
    ]
    return ", ".join(filter(None, parts)) or rows[0]["workload"]


def _curves(rows: Sequence[Row]) -> list[list[Row]]:
    """A row that does not say where it ran, such as a pending one, joins the first that fits."""
    alike = group_by(rows, curve_key).values()
    return [curve for members in alike for curve in group_by_stated(members, _origin)]


def _origin(row: Row) -> dict[str, str]:
    return {name: row[name] for name in ORIGIN if name in row}


def _traits(curve: Sequence[Row]) -> dict[str, Any]:
    return _settings(curve[0]) | _origin(curve[0]) | {"run_id": curve[0]["run_id"]}


def _distinguishing_traits(panels: Sequence[Sequence[Sequence[Row]]]) -> dict[str, list[str]]:
    """For each series, the fewest traits that tell its curves apart in every panel."""
    devices = {curve[0].get("device") for curves in panels for curve in curves} - {None}
    distinguishing: dict[str, list[str]] = defaultdict(
        lambda: ["device"] if len(devices) > 1 else []
    )
    for curves in panels:
        for series, alike in group_by(curves, lambda curve: str(curve[0]["series"])).items():
            names, traits = distinguishing[series], [_traits(curve) for curve in alike]
            firsts = [curve[0] for curve in alike]
            differing = varying([_settings(row) for row in firsts])
            names += [n for n in differing if n not in names and not left_at_default(firsts, n)]
            for name in _TELLING:
                if _distinct(traits, [*names, name]) > _distinct(traits, names):
                    names.append(name)
    return distinguishing


def _distinct(traits: Sequence[Settings], names: Sequence[str]) -> int:
    return len({tuple(map(one.get, names)) for one in traits})


def _curve(
    rows: Sequence[Row],
    distinguishing: Mapping[str, Sequence[str]],
    runs: Mapping[str, Run],
    order: Sequence[str],
    positions: Sequence[float],
) -> Curve:
    series, traits = rows[0]["series"], _traits(rows)
    shown = {name: traits[name] for name in distinguishing[series] if name in traits}
    if "code_hash" in shown:
        shown["code_hash"] = shown["code_hash"][:12]
    level = len(positions) > 1 and not has_position(rows[0])
    if level and (x := x_of(rows[0])) in traits:  # Its value there is no number.
        shown[x] = traits[x]
    run = runs[shown.pop("run_id")].label if "run_id" in shown else ""
    parts = (shown.pop("device", "").removeprefix("NVIDIA "), run, format_settings(shown))
    return Curve(
        series,
        ", ".join(filter(None, parts)),
        [moved_to(rows[0], at) for at in positions] if level else sorted(rows, key=position),
        rank_in(order, series),
        level,
        list(runs).index(traits["run_id"]) if run else 0,
    )
