"""Sets two sets of rows side by side, point by point."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sweep.core.errors import InputError, suggest
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.results.baseline import (
    BROKEN,
    baseline,
    earlier_runs,
    in_run_order,
    measurement_key,
    point_key,
    repeated,
)
from sweep.results.pairing import counterparts
from sweep.results.ratio import Ratio, host_ratio, interval, ratio, within_reach_of_host
from sweep.results.reading.imported import NEVER_ASSUMED
from sweep.results.rows import (
    cpu_threads,
    followers,
    format_settings,
    group_by,
    has_warning,
    is_launch_bound,
    measured,
    module_axes,
    module_call,
    parameters,
)
from sweep.results.runs import runs_of, short_commit

Outcome = Literal["faster", "slower", "same", "inconclusive", "not comparable"]
Pair = tuple[Row | None, Row | None]

# What can explain a difference, beside the versions and the parameters.
CIRCUMSTANCES = (
    "device",
    "backend",
    "short_conv",
    "variant",
    "cache_mode",
    "code_hash",
    "commit",
    "image",
)
# Two times are the same only if the range of their ratio ends within this much of the threshold.
MOST_DOUBT = 0.15
DISTURBANCES = ("shared_gpu", "throttled", "slow_node")


@dataclass(frozen=True)
class Comparison:
    a: Row | None
    b: Row | None
    verdict: Outcome  # of B
    ratio: Ratio | None  # B over A
    note: str | None

    @property
    def row(self) -> Row:
        return self.b or self.a or {}

    @property
    def host_ratio(self) -> float | None:
        """B's over A's."""
        return host_ratio(self.b, self.a) if self.a and self.b else None

    @property
    def broke(self) -> bool:
        return bool(
            self.a and self.b and self.a["status"] == Status.OK and self.b["status"] in BROKEN
        )

    @property
    def changed(self) -> dict[str, tuple[Any, Any]]:
        """What both sides recorded, and differently."""
        a, b = _circumstances(self.a), _circumstances(self.b)
        # A module's axis may be named like another workload's parameter, and mean something else.
        apart = module_axes(self.a or {}).keys() ^ module_axes(self.b or {}).keys()
        found = {name: (a[name], b[name]) for name in a if name in b and name not in apart}
        calls = module_call(self.a or {}), module_call(self.b or {})
        if all(calls):  # An argument may have come or gone.
            found |= {
                name: (calls[0].get(name), calls[1].get(name)) for name in calls[0] | calls[1]
            }
        return {name: sides for name, sides in found.items() if sides[0] != sides[1]}


def compare(pairs: Sequence[Pair], metric: str, least: float) -> list[Comparison]:
    return [judge(a, b, metric, least) for a, b in pairs]


def pair_points(a: Sequence[Row], b: Sequence[Row]) -> list[Pair]:
    """By workload, series and parameters. One that an imported row lacks matches any value."""

    def key(row: Row) -> tuple[Any, ...]:
        free = {*NEVER_ASSUMED, *(one.name for one in followers(row))}
        known = (item for item in parameters(row).items() if item[0] not in free)
        return (row["workload"], row["series"], row.get("hidden_dim"), frozenset(known))

    def agree(row: Row, rival: Row) -> bool:
        one, other = parameters(row), parameters(rival)
        return all(one[n] == other[n] for n in NEVER_ASSUMED if n in one and n in other)

    index = group_by(a, key)
    return _pairs(a, b, [[r for r in index.get(key(row), ()) if agree(r, row)] for row in b])


def pair_series(a: Sequence[Row], b: Sequence[Row], name_a: str, name_b: str) -> list[Pair]:
    a, b = _series(a, name_a, "A"), _series(b, name_b, "B")
    return _pairs(a, b, counterparts(b, a))


def _series(rows: Sequence[Row], name: str, side: str) -> list[Row]:
    by_series = group_by(rows, lambda row: str(row["series"]))
    if name not in by_series:
        raise InputError(f"--series: {side} has no series {name!r}. {suggest(name, by_series)}")
    return by_series[name]


def _pairs(a: Sequence[Row], b: Sequence[Row], matches: Sequence[Sequence[Row]]) -> list[Pair]:
    _refuse_repeats(b)
    paired = {id(row) for found in matches for row in found}
    unpaired = [row for row in a if id(row) not in paired]
    if repeated(a):
        matches, unpaired = _baselines(a, b, matches, unpaired)

    def pairs() -> Iterator[Pair]:
        for row, found in zip(b, matches, strict=True):
            yield from ((match, row) for match in found) if found else [(None, row)]
        yield from ((row, None) for row in unpaired)

    return list(pairs())


def _baselines(
    a: Sequence[Row], b: Sequence[Row], matches: Sequence[Sequence[Row]], unpaired: Sequence[Row]
) -> tuple[list[list[Row]], list[Row]]:
    """A is a history. Runs on other cards count only if none was on B's."""
    runs = earlier_runs(a, b)
    cards = {row.get("device") for row in a if row["run_id"] in runs}
    cards &= {row["device"] for row in b if "device" in row}

    def of(rows: Sequence[Row], judged: Row | None) -> list[Row]:
        card = (judged or {}).get("device")
        wanted = cards & {card} if card else cards
        kept = (row for row in rows if not wanted or row.get("device") in {None, *wanted})
        points = group_by(in_run_order(kept, runs), point_key)
        return [baseline(point, judged) for point in points.values()]

    return [of(found, row) for row, found in zip(b, matches, strict=True)], of(unpaired, None)


def _refuse_repeats(b: Sequence[Row]) -> None:
    if twice := repeated(b):
        runs, row = runs_of(b), twice[0]
        raise InputError(
            f"B holds two runs ({' and '.join(runs[one['run_id']].label for one in twice)}) of "
            f"{row['series']} at {format_settings(parameters(row))}. Give one run as B. "
            "Only A may be a folder of earlier runs."
        )


def judge(a: Row | None, b: Row | None, metric: str, least: float) -> Comparison:
    if a is None or b is None:
        return Comparison(a, b, "not comparable", None, f"only in {'A' if a else 'B'}")
    sides = {"A": a, "B": b}
    found = ratio(b, a, metric)
    if found is None:
        causes = [
            f"{side} has no {metric}"
            if row["status"] == Status.OK
            else f"{side} is {row['status']}"
            for side, row in sides.items()
            if measured(row, metric) is None
        ]
        return Comparison(a, b, "not comparable", None, ", ".join(causes))
    bare = [side for side, row in sides.items() if interval(row, metric) is None]
    note = f"no interval in {' or '.join(bare)}" if bare else None
    if found.above_one(least) or found.below_one(least):
        slower = "B" if found.value > 1 else "A"
        bound = "launch-bound" if rests_on_launches(a, b, metric) else None
        notes = (note, bound, _other_kernels(a, b), _disturbances(slower, sides[slower]))
        note = ", ".join(filter(None, notes)) or None
        return Comparison(a, b, "slower" if found.value > 1 else "faster", found, note)
    if _is_reused(a, b):
        return Comparison(a, b, "same", found, "one measurement, reused")
    if a == b:
        return Comparison(a, b, "same", found, note)
    doubt = _doubt(a, b, found, metric, least)
    verdict: Outcome = "inconclusive" if doubt else "same"
    return Comparison(a, b, verdict, found, ", ".join(filter(None, (note, doubt))) or None)


def rests_on_launches(a: Row | None, b: Row | None, metric: str) -> bool:
    return metric == "ms" and any(is_launch_bound(row) for row in (a, b) if row)


def _disturbances(side: str, row: Row) -> str | None:
    """They decide no verdict: a process that merely holds a context also gives `shared_gpu`."""
    kinds = [kind for kind in DISTURBANCES if has_warning(row, kind)]
    return f"{side} has {' and '.join(kinds)}" if kinds else None


def _other_kernels(a: Row, b: Row) -> str | None:
    """A backend that tunes itself, as cuDNN does, may choose differently in each run."""
    before, after = (set(row.get("kernels", ())) for row in (a, b))
    is_one_backend = all(a.get(name) == b.get(name) for name in ("series", "backend"))
    differ = before and after and before != after
    return "B ran other kernels" if is_one_backend and differ else None


def _doubt(a: Row, b: Row, found: Ratio, metric: str, least: float) -> str | None:
    """Why two times that are not shown to differ are not shown to be the same either."""
    host = (host_ratio(b, a) if metric == "ms" else None) or 1.0
    if max(found.value, 1 / found.value) > 1 + least:
        if found.low <= 1 <= found.high:
            return "the intervals overlap"
        if (host if found.value > 1 else 1 / host) > 1 + least:
            return slower_host(host)
        return "launches vary by as much" if "device_ms" in a else "the host was busy"
    widest = 1 + least + MOST_DOUBT
    if max(found.high, 1 / found.low) > widest:
        return "the intervals are wide"
    # A slower host can hide a faster layer.
    gain, loss = within_reach_of_host(b, host), within_reach_of_host(a, 1 / host)
    return slower_host(host) if max(found.high * loss, gain / found.low) > widest else None


def in_words(name: str, old: object, new: object) -> str:
    """One item of a comparison's `changed`."""
    if name == "commit" and short_commit(str(old)) != short_commit(str(new)):
        old, new = short_commit(str(old)), short_commit(str(new))
    return f"{name}, from {'unset' if old is None else old} to {'unset' if new is None else new}"


def slower_host(host: float) -> str:
    return f"{'B' if host > 1 else 'A'}'s host was {max(host, 1 / host):.2f} times as slow"


def _is_reused(a: Row, b: Row) -> bool:
    return a["run_id"] != b["run_id"] and measurement_key(a) == measurement_key(b)


def _circumstances(row: Row | None) -> dict[str, Any]:
    if row is None:
        return {}
    versions = {f"versions.{name}": version for name, version in row.get("versions", ())}
    threads = {"cpu_threads": count} if (count := cpu_threads(row)) else {}
    stated = {name: row[name] for name in CIRCUMSTANCES if name in row}
    return stated | threads | versions | parameters(row)
