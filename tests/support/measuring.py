"""Points and benches for tests that measure in their own process."""

import torch

from sweep.backends import FAMILIES
from sweep.core.plan import Measure
from sweep.core.point import Point
from sweep.worker.measuring.checking import check
from sweep.workloads.bench import bench_class
from sweep.workloads.catalog import SPECS

CPU = torch.device("cpu")
PLAIN = {"hyena": "torch_fft", "attention": "sdpa", "mamba": "torch", "module": "module"}
SMALL = {"resolution": 64, "hidden_dim": 8, "mamba_headdim": 8}


def make_point(workload, backend=None, module=None, reference=None, **chosen):
    spec, params = SPECS[workload], {}
    for parameter in spec.parameters:
        params[parameter.name] = (SMALL | chosen).get(parameter.name, parameter.default_for(params))
    params |= {name: derive(params) for name, derive in spec.derived.items()}
    requested = backend or PLAIN[workload]
    return Point("id", workload, None, workload, requested, params, module, reference)


def backend_of(point):
    return FAMILIES[point.workload][point.requested]


def make_bench(point, device=CPU):
    torch.manual_seed(0)
    backend = backend_of(point)
    return bench_class(point.workload, backend)(point, backend, device)


def measure(measurer, point, enter=lambda phase: None, trace=None, **settings):
    settings = Measure(**{"budget_s": 2.0} | settings)
    return measurer.measure(point, backend_of(point), settings, enter, trace)


def warning_kinds(row):
    return [warning["kind"] for warning in row["warnings"]]


def results_of(bench):
    with bench.mode():
        return bench.call()


def checked(bench, results=None, may_call=True):
    """The accuracy columns and the warnings."""
    results = results or results_of(bench)
    return check(bench, results, may_call, results[0].device, limit_s=120)
