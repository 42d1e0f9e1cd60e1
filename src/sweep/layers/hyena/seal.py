"""Notices cheaply that nothing has been done to a layer's submodules since they were inspected.

Inspecting Hyena's dozen takes as long as all the rest of a small call's Python. These few
comparisons run in C, and hold no weight.
"""

from collections.abc import ValuesView
from itertools import chain
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn.modules import module as every_module

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class _Record(NamedTuple):
    children: dict[str, Any]
    live: list[dict[str, Any]]  # each submodule's attributes, and its children
    copies: list[dict[str, Any]]
    hooks: list[dict[int, Any]]
    members: list[ValuesView[Any]]  # the submodules and the weights
    kinds: list[type]


class Seal:
    def __init__(self) -> None:
        self._record: _Record | None = None

    def __reduce__(self) -> tuple[type["Seal"], tuple[()]]:
        """A copied or saved layer starts without one."""
        return Seal, ()

    def set(self, layer: nn.Module) -> None:
        """For a layer whose submodules have no hooks."""
        modules = list(layer.modules())[1:]
        attributes = [vars(module) for module in modules]
        # FSDP makes weights into attributes, anew for each call.
        if any(isinstance(value, Tensor) for each in attributes for value in each.values()):
            return
        live = [*attributes, *(module._modules for module in modules)]
        hooks = [each[name] for each in attributes for name in _HOOKS]
        hooks += [getattr(every_module, "_global" + name) for name in _HOOKS]
        members: list[ValuesView[Any]] = [each._modules.values() for each in (layer, *modules)]
        members = [*filter(None, members), *(module._parameters.values() for module in modules)]
        copies = [dict(each) for each in live]
        self._record = _Record(dict(layer._modules), live, copies, hooks, members, _kinds(members))

    def holds(self, layer: nn.Module) -> bool:
        """Whether all but the weights' values is as it was when the seal was set."""
        if (record := self._record) is None:
            return False
        try:
            if (
                layer._modules == record.children
                and record.live == record.copies
                and not any(record.hooks)
                and _kinds(record.members) == record.kinds
            ):
                return True
        except RuntimeError:  # Two tensors were compared, so something is not the same object.
            pass
        self._record = None
        return False


def _kinds(members: list[ValuesView[Any]]) -> list[type]:
    return list(map(type, chain.from_iterable(members)))
