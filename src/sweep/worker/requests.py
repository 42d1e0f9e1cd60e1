"""What the supervisor can ask of the measuring child."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from sweep.backends import FAMILIES, NEEDS_GPU, Chains
from sweep.backends.shared.choice import join_install
from sweep.core import records
from sweep.core.plan import Measure
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.core.status import Status
from sweep.ops.dispatch.availability import describe, load_failure
from sweep.ops.loading.toolchain import toolchain_failure
from sweep.worker.failure import outcome_of
from sweep.worker.measuring.eager import EagerTime
from sweep.worker.measuring.measurer import Measurer
from sweep.workloads.bench import bench_class
from sweep.workloads.catalog import choose


class Requests:
    def __init__(self, enter: Callable[[str], None]) -> None:
        self._enter = enter

    def open(self, kind: str) -> dict[str, Any]:
        """Comes first. A GPU job that finds no GPU must fail, and never time the CPU."""
        if kind == "cuda" and not torch.cuda.is_available():
            build = "" if torch.version.cuda else ", and is built without CUDA"
            raise RuntimeError(
                f"this run is planned for a GPU, but torch {torch.__version__} finds none{build}. "
                "To measure the CPU, set cluster.device=cpu."
            )
        self._device = describe(torch.device(kind))
        self._measurer = Measurer(torch.device(kind))
        return asdict(self._device)

    def load(self, workload: str, name: str) -> str | None:
        """Why the backend cannot be used here, if it cannot."""
        backend = FAMILIES[workload][name]
        if backend.gpu_only and self._device.kind != "cuda":
            return NEEDS_GPU
        failure = load_failure(backend)
        if failure is not None and backend.install:
            return join_install(failure, backend.install)
        return failure

    def can_build(self) -> bool:
        return self._device.kind == "cuda" and toolchain_failure() is None

    def build_any(self, points: Sequence[Point]) -> None:
        """Builds one point of a series after another until one builds or runs out of memory.

        If neither happens, it raises the first point's fault.
        """
        if choose(points[0], self._device, load_failure).backend is None:
            return  # It lacks what it `requires`, as its rows will say.
        faults = []
        for point in points:
            backend = FAMILIES[point.workload][point.requested]
            try:
                bench_class(point.workload, backend)(
                    point, backend, torch.device(self._device.kind)
                )
            except (Exception, SystemExit) as error:
                if outcome_of(error)["status"] != Status.ERROR:
                    raise
                traceback.clear_frames(error.__traceback__)  # They hold its tensors.
                faults.append(error)
            else:
                return
        raise faults[0]

    def choose_backend(self, point: Point, chains: Chains) -> Row:
        return choose(point, self._device, load_failure, chains).columns()

    def interleave(self, chosen: Sequence[tuple[Point, str]], settings: Measure) -> list[Row]:
        pairs = [(point, FAMILIES[point.workload][name]) for point, name in chosen]
        return self._measurer.interleave(pairs, settings, self._enter)

    def measure(
        self,
        point: Point,
        backend: str,
        settings: Measure,
        trace: Path | None,
        interleaved: Row | None,
    ) -> Row:
        chosen = FAMILIES[point.workload][backend]
        eager = records.from_json(EagerTime, interleaved["eager"]) if interleaved else None
        return self._measurer.measure(point, chosen, settings, self._enter, trace, eager)
