"""The columns of a row that its point settles."""

from sweep.backends import FAMILIES
from sweep.core.module_axes import MODULE, MODULE_AXES, encode_axes
from sweep.core.plan import Plan
from sweep.core.point import Point
from sweep.core.row import SCHEMA, Row
from sweep.workloads.catalog import SPECS


def identity(plan: Plan, point: Point, backend: str | None = None) -> Row:
    """`backend` is the chosen one, where there is one."""
    row = {
        "schema": SCHEMA,
        "run_id": plan.run_id,
        "experiment": plan.experiment,
        "point_id": point.id,
        "series": point.series,
        "workload": point.workload,
        "case_name": point.case_name,
        "mixer": _mixer(point.workload, backend or point.requested),
        **point.params,
        "requested": point.requested,
    }
    return with_module_axes(point, row)


def with_module_axes(point: Point, row: Row) -> Row:
    """The axes of the user's module take the place of any columns of their names."""
    axes = point.module_axes
    return {**row, **axes, MODULE_AXES: encode_axes(axes) if point.workload == MODULE else None}


def _mixer(workload: str, name: str) -> str | None:
    """`name` may be a chain's."""
    family = FAMILIES[workload]
    return (name in family.names and family[name].mixer) or SPECS[workload].mixer
