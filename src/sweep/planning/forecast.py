"""What the login side expects of each point: its backend, time and memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec

from sweep.backends import FAMILIES, Backend, Choice
from sweep.backends.shared.costs import Estimate
from sweep.core.device import card_like
from sweep.core.plan import LONGEST_WARM_UP_S, SETUP_BUDGETS, Plan
from sweep.core.point import Point
from sweep.workloads import catalog

POINT_OVERHEAD_S = 1.0  # building the layer, sampling and checking
COMPILE_S = 30.0  # of torch.compile
KERNEL_COMPILE_S = 10.0
FRESH_PROCESS_S = 6.0


@dataclass(frozen=True, slots=True)
class Forecast:
    point: Point
    choice: Choice
    estimate: Estimate | None  # None without a backend or a cost model
    fits: bool  # the budget and the device's memory, as far as is known
    seconds: float  # of a worker's time


def forecast(plan: Plan, points: Sequence[Point], *, look_for_packages: bool) -> list[Forecast]:
    """Where the workers' packages cannot be seen from here, they are taken as installed."""
    load = missing_package if look_for_packages else lambda _: None
    card = card_like(plan.device)
    forecasts = []
    for point in points:
        choice = catalog.choose(point, plan.device, load, plan.chains)
        if choice.backend is None:
            forecasts.append(Forecast(point, choice, None, True, 0.0))
            continue
        params = catalog.workload_params(point)
        estimate = catalog.estimate(point.workload, choice.backend, params, card)
        fits = estimate is None or (
            max(estimate.ms, estimate.setup_ms / SETUP_BUDGETS) <= 1e3 * plan.measure.budget_s
            and estimate.mem_gb <= plan.device.memory_gb
        )
        backend = FAMILIES[point.workload][choice.backend]
        seconds = _seconds(plan, point, backend, estimate) if fits else 0.0
        forecasts.append(Forecast(point, choice, estimate, fits, seconds))
    return forecasts


def _seconds(plan: Plan, point: Point, backend: Backend, estimate: Estimate | None) -> float:
    call = estimate.ms / 1e3 if estimate else 0.0
    calls = call if call > LONGEST_WARM_UP_S else min(5 * call, plan.measure.budget_s)
    compiling = COMPILE_S if point.params.get("compile") else KERNEL_COMPILE_S * backend.compiles
    # A context is read twice: by the layer, and by its reference.
    context = 2 * estimate.setup_ms / 1e3 if estimate else 0.0
    once = POINT_OVERHEAD_S + calls + compiling + context
    return plan.measure.repeats * (once + FRESH_PROCESS_S) - FRESH_PROCESS_S


def missing_package(backend: Backend) -> str | None:
    missing = [name for name in backend.imports if not _is_installed(name)]
    return f"{missing[0]} is not installed" if missing else None


@cache
def _is_installed(module: str) -> bool:
    """Imports nothing: `find_spec` on a dotted name would import its parents, and so torch."""
    top, *rest = module.split(".")
    spec = find_spec(top)
    for name in rest:
        folders = list(spec.submodule_search_locations or ()) if spec else []
        spec = PathFinder.find_spec(name, folders)
    return spec is not None
