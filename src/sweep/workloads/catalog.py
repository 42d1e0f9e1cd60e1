"""Finds the workloads: every folder here with a `spec.py` is one."""

from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from sweep.backends import FAMILIES, Backend, Chains, Choice, choose_backend
from sweep.backends.shared.choice import Load
from sweep.backends.shared.costs import Estimate
from sweep.core.device import Card, Device
from sweep.core.point import Params, Point, Scalar
from sweep.workloads.spec import Parameter, Spec

SPECS: dict[str, Spec] = {
    path.parent.name: import_module(f"sweep.workloads.{path.parent.name}.spec").SPEC
    for path in sorted(Path(__file__).parent.glob("*/spec.py"))
}


def parameters_of(workloads: Iterable[str]) -> dict[str, Parameter]:
    """Each parameter of these workloads, widened to every value that one of them takes."""
    found: dict[str, Parameter] = {}
    for workload in workloads:
        for parameter in SPECS[workload].parameters:
            found[parameter.name] = _widened(found.get(parameter.name, parameter), parameter)
    return found


def _widened(first: Parameter, second: Parameter) -> Parameter:
    if first.type is not second.type:
        raise TypeError(f"the parameter {first.name} is one column, so it must have one type")
    choices = (*first.choices, *second.choices) if first.choices and second.choices else ()
    return replace(
        first,
        choices=tuple(dict.fromkeys(choices)),
        aliases={**first.aliases, **second.aliases},
        least=min(first.least, second.least),
        takes_extents=first.takes_extents or second.takes_extents,
    )


PARAMETERS = parameters_of(SPECS)
DERIVED = sorted({name for spec in SPECS.values() for name in spec.derived})
PARAMETER_COLUMNS: dict[str, type] = {
    **{name: parameter.type for name, parameter in PARAMETERS.items()},
    **dict.fromkeys(DERIVED, int),
}


# These stand in where an earlier release's plan or row lacks a parameter.
CONSTANT_DEFAULTS: dict[str, dict[str, Scalar]] = {
    name: {
        parameter.name: parameter.default
        for parameter in spec.parameters
        if parameter.default is not None and not callable(parameter.default)
    }
    for name, spec in SPECS.items()
}


def workload_params(point: Point) -> Params:
    """What its workload is to see: not its module's own axes, and all that its plan predates."""
    given = dict(point.params)
    for name in point.module_axes:
        del given[name]
    params = CONSTANT_DEFAULTS[point.workload] | given
    for parameter in SPECS[point.workload].parameters:
        if parameter.name not in params:
            params[parameter.name] = parameter.default_for(params)
    for name, derive in SPECS[point.workload].derived.items():
        if name not in params:
            params[name] = derive(params)
    return params


def choose(point: Point, device: Device, load: Load, chains: Chains | None = None) -> Choice:
    """Its backend, which for a user's layer must also load what that layer `requires`."""

    def load_all(backend: Backend) -> str | None:
        return load(replace(backend, imports=point.requires) if point.requires else backend)

    params = workload_params(point)
    return choose_backend(point.workload, point.requested, params, device, load_all, chains)


def weights(point: Point) -> int | None:
    """None where only the built layer can tell, or where there is no layer."""
    count = SPECS[point.workload].weights
    return count(workload_params(point)) if count else None


def tokens_per_call(point: Point) -> int | None:
    """None for a workload without a length. In decoding, the length is that of the context."""
    if not point.seq_len:
        return None
    params = workload_params(point)
    return int(params["batch_size"]) * (1 if params.get("decode") else point.seq_len)


def estimate(workload: str, backend: str, params: Params, card: Card) -> Estimate | None:
    """None where the workload or the backend has no cost model."""
    work, of_backend = SPECS[workload].work, FAMILIES[workload][backend].estimate
    return of_backend(params, work(params), card) if work and of_backend else None
