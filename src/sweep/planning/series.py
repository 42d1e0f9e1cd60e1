"""Reads the `workloads` and `chains` sections."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sweep.backends import FAMILIES, Chains, candidates
from sweep.core.errors import InputError, suggest
from sweep.core.module_axes import MODULE, RESERVED
from sweep.core.point import DEFAULT_LAYOUT, Callee
from sweep.planning import values
from sweep.planning.module_template import (
    import_path,
    named_parameters,
    read_inputs,
    read_requires,
    read_template,
)
from sweep.workloads.catalog import SPECS
from sweep.workloads.module.layout import LAYOUTS
from sweep.workloads.spec import Parameter, Spec

BUILT_IN = [name for name in SPECS if name != MODULE]

_FUNCTION = "function"
_OF_ANY_SERIES = ("params", "where")
_OF_A_USERS_LAYER = ("reference", "inputs", "layout", "requires")


@dataclass(frozen=True)
class Series:
    name: str
    key: str  # where it stands in the configuration
    workload: str
    requested: str
    params: Mapping[str, Any] = field(default_factory=dict)
    where: Mapping[str, Any] = field(default_factory=dict)  # it has only the points that match
    module: Callee | None = None
    reference: Callee | None = None
    inputs: Any = None
    layout: str = DEFAULT_LAYOUT
    requires: Sequence[str] = field(default_factory=list)
    in_formulas: Sequence[str] = ()  # the names in the formulas of its module's axes

    @property
    def definition(self) -> dict[str, Any]:
        """All that sets its rows apart from another series', besides their parameters."""
        parts = {"workload": self.workload, "backend": self.requested}
        called = {"module": self.module, "inputs": self.inputs, "layout": self.layout}
        return parts | called | {"reference": self.reference}

    @cached_property
    def named(self) -> list[str]:
        """The names in its `${point:NAME}`."""
        return named_parameters([self.module, self.reference, self.inputs])

    @cached_property
    def module_axes(self) -> list[str]:
        """The names in its module's arguments that are the user's to give values."""
        return [n for n in dict.fromkeys([*self.named, *self.in_formulas]) if n not in RESERVED]

    @property
    def spec(self) -> Spec:
        return SPECS[self.workload]

    @cached_property
    def workload_parameters(self) -> dict[str, Parameter]:
        """Those that an axis of its module does not replace."""
        return {one.name: one for one in self.spec.parameters if one.name not in self.module_axes}


def read_chains(section: Any) -> dict[str, list[str]]:
    backends = {name for family in FAMILIES.values() for name in family.names}
    taken = backends | {name for family in FAMILIES.values() for name in family.chains}
    chains = {}
    for name, given in values.mapping("chains", section).items():
        key = f"chains.{name}"
        chains[name] = values.texts(key, given)
        if name in taken:
            raise InputError(f"{key}: a built-in backend or chain has this name; choose another")
        if not chains[name]:
            raise InputError(f"{key}: a chain needs at least one backend")
        for member in chains[name]:
            if member not in backends:
                raise InputError(f"{key}: no backend {member!r}. {suggest(member, backends)}")
    return chains


def read_series(section: Any, chains: Chains) -> list[Series]:
    entries = values.mapping("workloads", section)
    if not entries:
        raise InputError("workloads: name at least one, as in `workloads: {hyena: auto}`")
    found = [series for label, entry in entries.items() for series in _entry(label, entry)]
    for name, count in Counter(series.name for series in found).items():
        if count > 1:
            raise InputError(f"workloads: two series are named {name}")
    for series in found:
        try:
            candidates(series.workload, series.requested, chains)
        except InputError as error:
            raise InputError(f"{series.key}: {error}") from error
    return found


def _entry(label: str, entry: Any) -> Iterator[Series]:
    key = f"workloads.{label}"
    if not isinstance(entry, Mapping):
        workload = _workload(key, label)
        for backend in _backends(key, entry):
            yield Series(f"{workload}/{backend}", key, workload, backend)
    elif MODULE in entry or _FUNCTION in entry:
        yield _module_series(label, key, entry)
    else:
        yield from _labelled_series(label, key, entry)


def _module_series(label: str, key: str, entry: Any) -> Series:
    entry = values.mapping(key, entry, (MODULE, _FUNCTION, *_OF_A_USERS_LAYER, *_OF_ANY_SERIES))
    if entry.get(MODULE) is not None and entry.get(_FUNCTION) is not None:
        raise InputError(f"{key}: it has both `module` and `function`; keep one")
    is_function = entry.get(MODULE) is None and _FUNCTION in entry
    kind, read = (_FUNCTION, import_path) if is_function else (MODULE, read_template)
    params, where = _own_settings(key, entry)
    layout = entry.get("layout")
    return Series(
        *(label, key, MODULE, MODULE, params, where),
        read(f"{key}.{kind}", entry[kind]),
        read(f"{key}.reference", entry["reference"]) if entry.get("reference") else None,
        read_inputs(f"{key}.inputs", entry.get("inputs")),
        DEFAULT_LAYOUT if layout is None else values.choice(f"{key}.layout", layout, LAYOUTS),
        read_requires(f"{key}.requires", entry.get("requires")),
    )


def _labelled_series(label: str, key: str, entry: Any) -> Iterator[Series]:
    for name in _OF_A_USERS_LAYER:
        if name in entry:
            raise InputError(f"{key}.{name}: only a series with `module` or `function` takes it")
    entry = values.mapping(key, entry, ("workload", "backend", *_OF_ANY_SERIES, MODULE, _FUNCTION))
    if "workload" not in entry and not (label in BUILT_IN and "backend" in entry):
        raise InputError(
            f"{key}: a labelled series needs `workload` and `backend`, or `module`, or `function`"
        )
    workload = _workload(f"{key}.workload", entry.get("workload", label))
    params, where = _own_settings(key, entry)
    backends = _backends(f"{key}.backend", entry.get("backend"))
    for backend in backends:
        name = label if len(backends) == 1 else f"{label}/{backend}"
        yield Series(name, key, workload, backend, params, where)


def _own_settings(key: str, entry: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [values.mapping(f"{key}.{part}", entry.get(part)) for part in _OF_ANY_SERIES]


def _workload(key: str, given: Any) -> str:
    if (name := values.text(key, given)) not in BUILT_IN:
        raise InputError(f"{key}: no workload {name!r}. {suggest(name, BUILT_IN)}")
    return name


def _backends(key: str, given: Any) -> list[str]:
    if given == []:
        raise InputError(f"{key}: the list of backends is empty")
    return list(dict.fromkeys(values.texts(key, given))) or ["auto"]
