"""Notices cheaply that nothing has been done to a layer's submodules since they were inspected.

Inspecting Hyena's dozen submodules takes as long as all the rest of a small call's Python. These
few comparisons run in C, and keep no weight alive.
"""

from collections.abc import Sequence
from operator import getitem, itemgetter
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn.modules import module as every_module

Place = tuple[nn.Module, str]  # of a weight

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_PARAMETERS = itemgetter("_parameters")
_NOWHERE = ({"_parameters": {"": None}}, "")


class _Record(NamedTuple):
    children: dict[str, Any]
    live: list[dict[str, Any]]  # each submodule's attributes, and its children
    copies: list[dict[str, Any]]
    hooks: list[dict[int, Any]]
    modules: list[nn.Module]
    owners: tuple[dict[str, Any], ...]  # for each weight, the attributes of its module
    names: tuple[str, ...]
    wanted: int  # the weights that were asked for come first
    kinds: list[type]  # of the modules and the weights


class Seal:
    def __init__(self) -> None:
        self._record: _Record | None = None

    def __reduce__(self) -> tuple[type["Seal"], tuple[()]]:
        """A copied or saved layer starts without one."""
        return Seal, ()

    def set(self, layer: nn.Module, places: Sequence[Place | None]) -> None:
        """For a layer whose submodules have no hooks."""
        modules = list(layer.modules())[1:]
        attributes = [vars(module) for module in modules]
        every = [(module, name) for module in modules for name in module._parameters]
        # FSDP makes weights into attributes, anew for each call.
        if any(isinstance(value, Tensor) for each in attributes for value in each.values()):
            return
        if any(place and place not in every for place in places):
            places = []
        live = [*attributes, *(module._modules for module in modules)]
        hooks = [each[name] for each in attributes for name in _HOOKS]
        hooks += [getattr(every_module, "_global" + name) for name in _HOOKS]
        ordered = [*places, *(place for place in every if place not in places)]
        found = [(vars(place[0]), place[1]) if place else _NOWHERE for place in ordered]
        owners, names = zip(*found, strict=True)
        kinds = [*map(type, modules), *map(type, _weights(owners, names))]
        children, copies = dict(layer._modules), [dict(each) for each in live]
        self._record = _Record(
            children, live, copies, hooks, modules, owners, names, len(places), kinds
        )

    def weights(self, layer: nn.Module) -> list[Any] | None:
        """None unless all but the weights' values is as it was when the seal was set.

        It is then what is now at the places, or empty if a parametrization computes any of that.
        """
        if self._record is None:
            return None
        children, live, copies, hooks, modules, owners, names, wanted, kinds = self._record
        try:
            if layer._modules == children and live == copies and not any(hooks):
                weights = _weights(owners, names)
                if list(map(type, modules + weights)) == kinds:
                    return weights[:wanted]
        except (RuntimeError, KeyError):  # Two tensors were compared, or a weight has gone.
            pass
        self._record = None
        return None


def _weights(owners: Sequence[dict[str, Any]], names: Sequence[str]) -> list[Any]:
    return list(map(getitem, map(_PARAMETERS, owners), names))
