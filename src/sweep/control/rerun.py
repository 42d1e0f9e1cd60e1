"""Measures one point again, in a run of its own under `reruns/`, so that no row is replaced."""

from dataclasses import replace

from sweep.control.frozen_code import code_to_launch
from sweep.control.start import Started, start
from sweep.core.errors import InputError
from sweep.core.plan import Plan, new_run_id
from sweep.core.point import Point
from sweep.core.run_folder import RunFolder
from sweep.launch.choice import launcher_for
from sweep.planning.experiment import Experiment, timestamp
from sweep.workloads.catalog import workload_params


def rerun(run: RunFolder, point_id: str, *, trace: bool, current: bool) -> Started:
    """Without `current`, raises Handover if the run has another version of sweep."""
    plan = run.read_plan()
    point = _find(run, plan, point_id)
    code = None if current else code_to_launch(run, plan)
    launcher = launcher_for(plan.cluster)
    single = replace(
        plan,
        run_id=new_run_id(),
        points=[_with_later_parameters(point)],
        image=launcher.image if current else plan.image,
        gates=(),
        reuse=None,
        earlier_code_hashes=(),
        trace=trace,
    )
    folder = RunFolder(run.root / "reruns" / f"{point.id}_{timestamp()}")
    experiment = Experiment(single, launcher, folder, True, run.config_file.read_text("utf-8"))
    return start(experiment, code)


def _with_later_parameters(point: Point) -> Point:
    """An earlier release's point lacks those that its workload has gained since."""
    own = point.module_axes
    params = {**workload_params(point), **own}
    return replace(point, params=params, axis_names=list(own) if point.module else None)


def _find(run: RunFolder, plan: Plan, point_id: str) -> Point:
    """The start of an id is enough."""
    matches = [point for point in plan.points if point.id.startswith(point_id)]
    if len(matches) != 1:
        found = f"{len(matches)} points' ids start with" if matches else "no point has the id"
        raise InputError(
            f"{run.root}: {found} {point_id!r}. The results' point_id column has them."
        )
    return matches[0]
