"""What a run is to measure, and how: the contents of `plan.json`."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from sweep.core import records
from sweep.core.cluster import Cluster
from sweep.core.device import Device
from sweep.core.gate import Gate
from sweep.core.point import Point

CACHE_MODES = ("warm", "cold")

# A first call that takes longer than this is the measurement; a shorter one is a warm-up.
LONGEST_WARM_UP_S = 10.0
# A decoding point may take this many times `budget_s` to read its context.
SETUP_BUDGETS = 5


def new_run_id() -> str:
    return uuid.uuid4().hex[:12]


@dataclass(frozen=True)
class Measure:
    budget_s: float
    setup_limit_s: float = 900.0  # for building and compiling, and again for checking
    cache: str | None = None  # None: the workload's own default
    repeats: int = 1


@dataclass(frozen=True)
class Report:
    """How the rows are shown. It has no part in measuring them."""

    title: str = ""
    x: str | None = None  # None: the length, or else the only parameter that is swept
    metric: str | None = None  # None: the plan's time
    size: tuple[float, float] | None = None  # of a PDF, in inches
    colors: Mapping[str, str] = field(default_factory=dict)  # by series, as #rrggbb


@dataclass(frozen=True)
class Plan:
    run_id: str
    experiment: str
    points: Sequence[Point]
    device: Device  # the one found here, or the one that the cluster's settings state
    measure: Measure
    cluster: Cluster = field(default_factory=Cluster)  # its launcher is never `auto`
    description: str = ""
    metric: str = "ms"
    gates: Sequence[Gate] = ()
    chains: Mapping[str, Sequence[str]] = field(default_factory=dict)
    require: Sequence[str] = ()
    definitions: Mapping[str, Any] = field(default_factory=dict)  # of each series, in their order
    code_hash: str | None = None
    image: str | None = None
    image_stamp: str | None = None  # of a user's image file, which may be overwritten
    wheel_stamps: Mapping[str, str] = field(default_factory=dict)  # of cluster.wheel_dir, by name
    torch_version: str | None = None  # where the workers use the submitter's Python
    trace: bool = False
    packages: Mapping[str, str] = field(default_factory=dict)  # their versions, for `reuse`
    earlier_code_hashes: Sequence[str] = ()  # before its code gained a new series' files
    tag: str | None = None
    commit: str | None = None  # of the submitter's working directory
    run_name: str | None = None  # of its folder, when it was planned
    reuse: str | None = None  # the absolute path of a run whose rows it may take over
    report: Report = field(default_factory=Report)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return records.from_json(cls, {key: data[key] for key in data if key != "schema"})
