"""Finds the workloads: every folder here with a `spec.py` is one."""

from importlib import import_module
from pathlib import Path

from sweep.workloads.spec import Parameter, Spec

SPECS: dict[str, Spec] = {
    path.parent.name: import_module(f"sweep.workloads.{path.parent.name}.spec").SPEC
    for path in sorted(Path(__file__).parent.glob("*/spec.py"))
}

# A name has one type and one meaning in all workloads, because it is one column.
PARAMETERS: dict[str, Parameter] = {
    parameter.name: parameter for spec in SPECS.values() for parameter in spec.parameters
}
DERIVED = sorted({name for spec in SPECS.values() for name in spec.derived})
PARAMETER_COLUMNS: dict[str, type] = {
    **{name: parameter.type for name, parameter in PARAMETERS.items()},
    **dict.fromkeys(DERIVED, int),
}
