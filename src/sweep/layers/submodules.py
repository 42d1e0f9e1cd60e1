"""Tells whether a layer may read a submodule's weights instead of calling it.

Adapters, hooks, pruning and sharding all change what a call does, and leave `weight` as it was.
"""

from typing import Any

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
        or every_module._global_backward_hooks
        or every_module._global_backward_pre_hooks
    ):
        return False
    for weight in module._parameters.values():
        # A quantised or sharded weight is a subclass. So is any weight that is being exported.
        if weight is not None and type(weight) not in (nn.Parameter, Tensor):
            return is_exporting()
    return True


def is_projection(module: nn.Module) -> bool:
    """Whether calling `module` only multiplies by its weight."""
    return as_built(module, nn.Linear) and not _has_bias(module)


def is_depthwise(module: Any, kind: type[nn.Module], taps: int, *, bias: bool) -> bool:
    """Whether `module` is such a conv of each channel alone, with no padding, stride or gaps."""
    if not as_built(module, kind):
        return False
    axes = len(module.kernel_size)
    return bool(
        module.kernel_size == (taps,) * axes
        and module.stride == module.dilation == (1,) * axes
        and module.padding == (0,) * axes
        and module.groups == module.in_channels == module.out_channels
        and _has_bias(module) == bias
    )


# A module's attributes are slow to get: a layer's weights would be a sixth of a small call's time.


def parts(module: nn.Module) -> dict[str, Any]:
    """Its submodules by name."""
    return module._modules


def weight_of(module: nn.Module, name: str = "weight") -> Tensor:
    """Under a parametrization or FSDP it is an attribute, and no parameter."""
    found = module._parameters.get(name)
    return getattr(module, name) if found is None else found


def _has_bias(module: nn.Module) -> bool:
    return module._parameters.get("bias", module) is not None
