"""The supervisor's hold on the builder: a child like the measuring one, which sees no GPU."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from sweep.backends import FAMILIES
from sweep.core.device import Device
from sweep.core.plan import Measure, Plan
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.worker.child_process import ChildProcess, Died, Failed
from sweep.worker.interrupts import Interrupts
from sweep.worker.skipping import SkipPolicy
from sweep.workloads.catalog import choose
from sweep.workloads.module.user_code import uses_sweep

if TYPE_CHECKING:
    from sweep.ops.loading.library import Binary

REQUESTS = "sweep.worker.prebuild.requests:Requests"
# The budget is for each point's rehearsal, and the other limit for importing and for each binary.
LIMITS = Measure(budget_s=60.0)


class Builder:
    """Nothing that goes wrong in it stops a run: what it has not built is built on first use."""

    def __init__(self, interrupts: Interrupts, **variables: str) -> None:
        self._interrupts = interrupts
        # With a GPU, a Triton kernel would be launched on the null pointers of a rehearsal.
        self._variables = variables | {"CUDA_VISIBLE_DEVICES": ""}
        self._child: ChildProcess | None = None
        self._closing = ExitStack()

    def start(self) -> ChildProcess:
        """Returns at once, while the process imports torch."""
        if self._child is None:
            # A compiler that is killed leaves its temporary files behind.
            scratch = TemporaryDirectory(prefix="sweep-", ignore_cleanup_errors=True)
            variables = self._variables | {"TMPDIR": self._closing.enter_context(scratch)}
            self._child = ChildProcess(self._interrupts, REQUESTS, variables)
            self._closing.callback(self._child.stop)
            self._child.begin_importing()
        return self._child

    def rehearse(self, plan: Plan, points: Iterable[Point], card: Device) -> list["Binary"]:
        """The binaries that these points load on the card."""
        by_series = defaultdict(list)
        for point in sorted(points, key=lambda point: point.module is not None):
            by_series[point.series].append(point)
        found: set[Binary] = set()
        for series, own in by_series.items():
            request = ("rehearse", own, card, plan.chains, plan.require)
            found.update(map(_binary, self.ask(f"workloads.{series}", *request) or ()))
            if own[0].module:
                self.close()  # That module may have changed torch's settings, or the environment.
        # A library without constants holds all of its sizes, and takes longest.
        return sorted(found, key=lambda binary: (bool(binary[1]), str(binary)))

    def ask(self, subject: str, name: str, *arguments: object) -> Any:
        """None after a failure, and the next request goes to a clean process."""
        try:
            return self.start().ask(LIMITS, name, *arguments)
        except Died as error:
            cause = f"The builder {error}"
        except Failed as error:
            is_late = error.outcome["status"] == Status.TIMEOUT
            cause = "The builder took too long" if is_late else f"The builder failed: {error}"
        self.close()
        print(f"{subject}: kernels are left to their first use. {cause}", file=sys.stderr)
        return None

    def close(self) -> None:
        self._child = None
        self._closing.close()


def with_kernels(points: Sequence[Point]) -> list[Point]:
    """Those that may load binaries of sweep's. No other user's module is run without need."""
    own: dict[str, list[Point]] = defaultdict(list)
    for point in points:
        if point.module:
            own[point.series].append(point)
    series = {name for name in own if uses_sweep(own[name])}
    workloads = {name for name in FAMILIES if any(b.library for b in FAMILIES[name].backends)}
    return [point for point in points if point.series in series or point.workload in workloads]


def to_be_measured(
    plan: Plan, points: Iterable[Point], card: Device, budget_s: float, rows: Mapping[str, Row]
) -> list[Point]:
    """Leaves out those that are known by now to be unsupported or skipped."""
    skipping = SkipPolicy(plan, card, budget_s)

    def will_run(point: Point) -> bool:
        backend = choose(point, card, lambda _: None, plan.chains).backend
        return backend is not None and "status" not in skipping.columns(point, backend, rows)

    return list(filter(will_run, points))


def _binary(as_json: Any) -> "Binary":
    name, constants = as_json
    return name, tuple(map(tuple, constants))
