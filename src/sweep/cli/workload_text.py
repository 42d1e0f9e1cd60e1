"""Prints a workload's parameters, backends and chains."""

from collections.abc import Mapping, Sequence

from sweep.backends import FAMILIES, NEEDS_GPU, Backend
from sweep.cli import text
from sweep.workloads.spec import Parameter, Spec


def describe_workload(spec: Spec) -> str:
    family = FAMILIES[spec.name]
    column = max(len(parameter.name) for parameter in spec.parameters)
    sections = {
        "Parameters, with their defaults": {
            f"{one.name:<{column}}  {_default(one)}": [_meaning(one)] for one in spec.parameters
        },
        "Backends": {one.name: [one.summary, *_limits(one)] for one in family.backends},
        "Chains, which take the first backend that can run a point": {
            name: [", ".join(members)] for name, members in family.chains.items()
        },
    }
    parts = (f"{title}\n{_entries(entries)}" for title, entries in sections.items() if entries)
    return "\n\n".join([text.wrap(f"Workload {spec.name}: {spec.summary}"), *parts])


def _entries(entries: Mapping[str, Sequence[str]]) -> str:
    """Each name with its paragraphs beside it."""
    column = max(map(len, entries))
    return "\n".join(
        text.wrap(paragraph, f"  {'' if index else name:<{column}}  ")
        for name, paragraphs in entries.items()
        for index, paragraph in enumerate(paragraphs)
    )


def _default(parameter: Parameter) -> str:
    if parameter.default is None:
        return "required"
    return "varies" if callable(parameter.default) else str(parameter.default).lower()


def _meaning(parameter: Parameter) -> str:
    choices = f" ({', '.join(map(str, parameter.choices))})" if parameter.choices else ""
    return parameter.summary + choices


def _limits(backend: Backend) -> list[str]:
    needs = [NEEDS_GPU] * backend.gpu_only + [f"needs {name}" for name in backend.distributions[:1]]
    needs += [limit.reason for limit in backend.limits]
    needs += [f"in a chain, {limit.reason}" for limit in backend.chain_limits]
    return [f"({'; '.join(needs)})"] if needs else []
