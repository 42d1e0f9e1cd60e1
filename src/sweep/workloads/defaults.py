"""The defaults that stand in where an earlier release's plan or row lacks a parameter."""

from sweep.core.point import Scalar
from sweep.workloads.catalog import SPECS

CONSTANT_DEFAULTS: dict[str, dict[str, Scalar]] = {
    name: {
        parameter.name: parameter.default
        for parameter in spec.parameters
        if parameter.default is not None and not callable(parameter.default)
    }
    for name, spec in SPECS.items()
}
