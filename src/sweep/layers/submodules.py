"""Tells whether a layer may read a submodule's weights instead of calling it.

Adapters, hooks, pruning and sharding all change what a call does, and leave `weight` as it was.
"""

from torch import Tensor, nn
from torch.compiler import is_exporting
from torch.nn.modules import module as every_module
from torch.nn.utils.parametrize import type_before_parametrizations


def as_built(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether calling `module` would only run `kind.forward` on ordinary tensors.

    A parametrization is no change, since reading the weight applies it.
    """
    if type(module) is not kind and type_before_parametrizations(module) is not kind:
        return False
    if (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in module.__dict__
        or every_module._global_forward_hooks
        or every_module._global_forward_pre_hooks
    ):
        return False
    for weight in module._parameters.values():
        # A quantised or sharded weight is a subclass. So is any weight that is being exported.
        if weight is not None and type(weight) not in (nn.Parameter, Tensor):
            return is_exporting()
    return True
