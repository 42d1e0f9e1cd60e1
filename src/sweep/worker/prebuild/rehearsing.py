"""In the builder: takes points through their set-up, a call and their check, without values."""

import sys
import warnings
from collections.abc import Callable, Sequence

import torch

from sweep.backends import FAMILIES, Backend, Chains
from sweep.core.device import Device
from sweep.core.point import Point
from sweep.core.resources import bundled
from sweep.ops.dispatch.availability import load_failure
from sweep.ops.dispatch.rehearsal import rehearsal
from sweep.ops.dispatch.shapes_only import TooManyOperations, shapes_only
from sweep.ops.loading.library import Binary, is_specialised
from sweep.worker.failure import outcome_of
from sweep.workloads.bench import bench_class
from sweep.workloads.catalog import choose

# Of one point, which is about half a second. Only a loop over the pieces of a long input needs
# more, and its later rounds load what the first did.
MOST_OPERATIONS = 10_000


def binaries_of(
    points: Sequence[Point],
    card: Device,
    chains: Chains,
    require: Sequence[str] = (),
    before_each: Callable[[], None] = lambda: None,
) -> set[Binary]:
    """For the points of one series. One that raises keeps what it has asked for until then."""
    family, faults = FAMILIES[points[0].workload], []
    libraries = [backend.library for backend in family.backends if backend.library]
    # Choosing a backend loads its library, unless that has a binary for each size.
    sizes_matter = any(is_specialised(bundled("csrc"), name) for name in libraries)
    with rehearsal(card) as binaries, warnings.catch_warnings(action="ignore"):
        for backend in family.backends:
            if backend.library and backend.name in require:
                load_failure(backend)
        for point in points:
            before_each()
            chosen = choose(point, card, load_failure, chains).backend
            if chosen is not None and (sizes_matter or point.module):
                faults.append(_rehearse(point, family[chosen]))
    if fault := next(filter(None, faults), None):
        note = "any further kernels of sweep's that it calls are built on first use"
        print(f"workloads.{points[0].series}: {note}. {fault}", file=sys.stderr)
    return binaries


def _rehearse(point: Point, backend: Backend) -> str | None:
    """What stopped it, if that may have hidden a binary."""
    may_load = bool(backend.library or point.module)
    try:
        make = bench_class(point.workload, backend)
        # Our checks then find every error to be 0. A user's layer is handed no made-up value.
        with shapes_only(MOST_OPERATIONS, zero_scalars=not point.module):
            bench = make(point, backend, torch.device("cpu"))  # It loads its steps' libraries.
            if may_load:
                with bench.mode():
                    results = bench.call()
                # A user's layer is checked by its values, and ours also by further calls.
                with torch.no_grad():
                    for _ in () if bench.foreign else bench.check(results, True):
                        pass
    except TooManyOperations:
        pass
    except (Exception, SystemExit) as error:
        if may_load:
            return f"Without a GPU and without values, it raised {outcome_of(error)['detail']}"
    return None
