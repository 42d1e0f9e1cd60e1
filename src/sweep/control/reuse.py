"""Takes over another run's `ok` rows wherever nothing that could change their time has changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sweep.control.changes import changes
from sweep.control.frozen_code import Code, describe_edits, digest, frozen_code, own_edits, product
from sweep.control.packages import DRIVER, canonical
from sweep.control.stranded import stranded_rows
from sweep.core.errors import InputError
from sweep.core.plan import Plan
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.core.run_folder import LatestRows, RunFolder
from sweep.core.status import Status
from sweep.planning.forecast import forecast
from sweep.workloads.identity import identity, with_module_axes

# These choose no node and no software, or do so only through the plan's device and image.
_HARMLESS_CLUSTER_KEYS = (
    *("account", "qos", "time", "gpus_per_job", "max_jobs", "device", "wheel_dir"),
    *("image", "image_dir", "pip", "pins", "index_url", "token_file"),
)
# Every row rests on the packages whose names start so, whether or not it lists them.
_UNDER_TORCH = ("torch", "triton", "pytorch-triton", "nvidia", "cuda", "mkl", DRIVER)


@dataclass(frozen=True)
class Reuse:
    source: RunFolder
    rows: Sequence[Row]  # as the new run is to hold them
    declined: Mapping[str, int]  # how many `ok` rows each change has ruled out


def source_of(plan: Plan, run: RunFolder) -> RunFolder | None:
    if plan.reuse is None:
        return None
    if Path(plan.reuse) == run.root:
        raise InputError(f"reuse: {run.root} is also the output. Name a new output.")
    try:
        source = RunFolder.open(plan.reuse)
        source.read_plan()
    except InputError as error:
        raise InputError(f"reuse: {error}") from error
    return source


def find_reusable(
    source: RunFolder, plan: Plan, points: Sequence[Point], code: Code, *, shares_python: bool
) -> Reuse:
    """`points` are those of `plan` that have no row and no job, and `code` is today's."""
    old, frozen = source.read_plan(), frozen_code(source)
    rows = LatestRows(source).refresh()
    rows |= {row["point_id"]: row for row in stranded_rows(source, old, rows)}
    before = {p.id: p for p in old.points if rows.get(p.id, {}).get("status") == Status.OK}
    by_series = defaultdict(list)
    for point in points:
        if point.id in before:
            by_series[point.series].append(point)
    for_all = next(_of_the_run(old, frozen, plan, code), None)
    upgraded = [name for name, was in old.packages.items() if plan.packages.get(name) != was]
    taken, declined = [], Counter[str]()
    for some in by_series.values():
        for_series = for_all or describe_edits(own_edits(frozen, some))
        for expected in forecast(plan, some, look_for_packages=shares_python):
            point, row = expected.point, rows[expected.point.id]
            if change := (
                for_series
                or _of_the_point(before[point.id], old, point, plan)
                or _of_the_packages(upgraded, point, row)
                or _of_the_backend(row["backend"], expected.choice.backend)
            ):
                declined[change] += 1
            else:
                taken.append(_taken_over(row, point, plan))
    return Reuse(source, taken, declined)


def _of_the_run(old: Plan, frozen: Code, new: Plan, code: Code) -> Iterator[str]:
    if digest(frozen) != old.code_hash:
        yield "its frozen code was edited or removed"
    if product(frozen) != product(code):
        yield "sweep's own code has changed"
    # A point's id covers its series' definition, and its chains are looked at point by point.
    yield from changes(replace(old, definitions={}, chains={}), new)
    for name in new.wheel_stamps.keys() - old.wheel_stamps.keys():
        yield f"the wheel {name} is new"
    for name, was in vars(old.cluster).items():
        now = getattr(new.cluster, name)
        if name not in _HARMLESS_CLUSTER_KEYS and _plain(was) != _plain(now):
            yield f"cluster.{name} was {was or 'unset'} and is now {now or 'unset'}"
    if new.cluster.python and not new.image:
        yield "the packages of cluster.python cannot be seen from here"


def _plain(setting: object) -> object:
    return list(setting) if isinstance(setting, tuple) else setting


def _of_the_point(before: Point, old: Plan, point: Point, new: Plan) -> str | None:
    if before.reference != point.reference:
        return f"the reference of the series {point.series} has changed"
    for name in (point.requested, *point.params.values()):  # A parameter may name a chain too.
        if list(old.chains.get(name, ())) != list(new.chains.get(name, ())):
            return f"chains.{name} has changed"
    return None


def _of_the_packages(upgraded: Sequence[str], point: Point, row: Row) -> str | None:
    """Nothing says which packages a user's layer loads, so any upgrade rules out its rows."""
    listed = set() if point.module else set(map(canonical, row.get("versions") or ()))
    for name in upgraded:
        if point.module or name in listed or name.startswith(_UNDER_TORCH):
            return f"the version of {name} has changed"
    return None


def _of_the_backend(ran: str, expected: str | None) -> str | None:
    return None if ran == expected else f"{expected or 'nothing'} would now run in place of {ran}"


def _taken_over(row: Row, point: Point, plan: Plan) -> Row:
    """It gets the new run's names and code, so that it shares a curve with that run's own rows."""
    earlier = None if "reused_from" in point.module_axes else row.get("reused_from")
    ours = identity(plan, point, row["backend"]) | {"attempt": 1, "code_hash": plan.code_hash}
    ours |= {"parameters": row.get("parameters"), "reused_from": earlier or row["run_id"]}
    return with_module_axes(point, row | ours)
