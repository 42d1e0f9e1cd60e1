"""The columns of a row that its point settles."""

import json

from sweep.backends import FAMILIES
from sweep.core.module_axes import MODULE, MODULE_AXES, encode_axes
from sweep.core.plan import Plan
from sweep.core.point import Point, spell_call
from sweep.core.row import SCHEMA, Row
from sweep.workloads.catalog import SPECS, weights


def identity(plan: Plan, point: Point, backend: str | None = None) -> Row:
    """`backend` is the chosen one, where there is one."""
    row = {
        "schema": SCHEMA,
        "run_id": plan.run_id,
        "run_name": plan.run_name,
        "experiment": plan.experiment,
        "tag": plan.tag,
        "point_id": point.id,
        "series": point.series,
        "workload": point.workload,
        "case_name": point.case_name,
        "mixer": _mixer(point.workload, backend or point.requested),
        "module": _module(point),
        "derived": sorted(point.formulas or ()) or None,
        "extents": list(point.extents) or None,
        **point.params,
        "requested": point.requested,
        "parameters": weights(point),
        "commit": plan.commit,
    }
    if len(set(point.extents)) > 1:
        row["resolution"] = None
    return with_module_axes(point, row)


def with_module_axes(point: Point, row: Row) -> Row:
    """The axes of the user's module take the place of any columns of their names."""
    axes = point.module_axes
    return {**row, **axes, MODULE_AXES: encode_axes(axes) if point.workload == MODULE else None}


def _module(point: Point) -> str | None:
    if point.module is None:
        return None
    called = spell_call(point.module, point.inputs, point.layout)
    return json.dumps(called, sort_keys=True, ensure_ascii=False)


def _mixer(workload: str, name: str) -> str | None:
    """`name` may be a chain's."""
    family = FAMILIES[workload]
    return (name in family.names and family[name].mixer) or SPECS[workload].mixer
