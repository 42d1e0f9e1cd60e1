"""One module of the peer's layer, read with a refusal for whatever is not understood."""

from collections.abc import Collection
from typing import Any, NoReturn

from torch import nn

# The peer keeps two weights within bounds by hooks of the module's own.
_KNOWN_HOOKS = ("_clamp_direct_std_param_pre_hook", "_clamp_omega_scale_pre_hook")
_PACKAGES = ("nvsubquadratic.", "torch.nn.modules.")


def refuse(option: str, problem: str) -> NoReturn:
    """`option` has the name that it has in the peer's configs."""
    raise ValueError(f"from_nvsubquadratic: {option}: {problem}")


def require(option: str, value: object, *allowed: object) -> None:
    if value not in allowed:
        refuse(option, f"sweep has only {' or '.join(map(repr, allowed))}, not {value!r}")


def kind_of(option: str, module: Any, known: Collection[str]) -> str:
    """The name of its class, which is the peer's or torch's own. A subclass may do anything."""
    kind = type(module)
    if kind.__name__ not in known or not kind.__module__.startswith(_PACKAGES):
        name = f"{kind.__module__}.{kind.__name__}"
        refuse(option, f"sweep has no counterpart of {name}, only of {', '.join(known)}")
    return kind.__name__


def require_untouched(layer: nn.Module) -> None:
    """What a hook or a patch does cannot be read."""
    for name, module in layer.named_modules():
        hooks = [
            *module._forward_pre_hooks.values(),
            *module._forward_hooks.values(),
            *module._backward_pre_hooks.values(),
            *module._backward_hooks.values(),
        ]
        foreign = any(getattr(hook, "__name__", None) not in _KNOWN_HOOKS for hook in hooks)
        if foreign or "forward" in vars(module):
            refuse(name or "layer", "it is hooked, pruned or patched. Convert it before that.")
