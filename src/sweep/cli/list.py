"""`sweep list`"""

import argparse
from pathlib import Path

from sweep.backends import FAMILIES, NEEDS_GPU, Backend
from sweep.cli import text
from sweep.core.errors import InputError
from sweep.planning import search
from sweep.planning.yaml_file import read_yaml
from sweep.workloads.catalog import SPECS
from sweep.workloads.spec import Parameter, Spec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    experiments = [
        (name, _description(path)) for name, path in search.options("experiment").items()
    ]
    clusters = [(name, _comment(path)) for name, path in search.options("cluster").items()]
    sections = [
        f"Experiments (+experiment=NAME)\n{text.table(experiments, '  ')}",
        *map(_workload, SPECS.values()),
        f"Clusters (cluster=NAME)\n{text.table(clusters, '  ')}",
    ]
    print("\n\n".join(sections))
    return 0


def _description(path: Path) -> str:
    try:
        return str(read_yaml(path).get("description") or "")
    except InputError as error:
        return f"cannot be read: {error}"


def _comment(path: Path) -> str:
    first = path.read_text("utf-8-sig", "replace").partition("\n")[0]
    return first.lstrip("# ") if first.startswith("#") and "@package" not in first else ""


def _workload(spec: Spec) -> str:
    family = FAMILIES[spec.name]
    backends = [(b.name, b.summary, _limits(b)) for b in family.backends]
    chains = [(name, f"chain: {', '.join(members)}", "") for name, members in family.chains.items()]
    return (
        f"Workload {spec.name}: {spec.summary}\n"
        f"  parameters\n{text.table([_parameter(p) for p in spec.parameters], '    ')}\n"
        f"  backends\n{text.table([*backends, *chains], '    ')}"
    )


def _parameter(parameter: Parameter) -> tuple[str, str, str]:
    if parameter.default is None:
        default = "required"
    else:
        default = "varies" if callable(parameter.default) else str(parameter.default).lower()
    choices = f" ({', '.join(map(str, parameter.choices))})" if parameter.choices else ""
    return parameter.name, default, parameter.summary + choices


def _limits(backend: Backend) -> str:
    needs = [NEEDS_GPU] * backend.gpu_only + [limit.reason for limit in backend.limits]
    needs += [f"in a chain, {limit.reason}" for limit in backend.chain_limits]
    return "; ".join([*needs, *(f"needs {name}" for name in backend.distributions[:1])])
