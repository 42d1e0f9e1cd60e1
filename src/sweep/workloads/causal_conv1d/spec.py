"""The short causal convolution's parameters and least work."""

from dataclasses import replace
from typing import Any

from sweep.backends.causal_conv1d import WIDTHS
from sweep.backends.shared.costs import Work, elements, item_bytes, passes
from sweep.core.point import Params
from sweep.workloads.shared import mixer_spec as mixer
from sweep.workloads.spec import Parameter, Spec

# How the parameters that it shares with the layers differ here.
_OWN: dict[str, dict[str, Any]] = {
    "data_dim": {"choices": (1,)},
    "dtype": {"summary": "precision of the operands"},
}


def _tensors(p: Params) -> int:
    """x and y. The backward pass reads y's gradient and x again, and writes x's gradient."""
    return 5 if p["backward"] else 2


def _work(p: Params) -> Work:
    flops = 2 * p["kernel_size"] * elements(p) * passes(p)
    return Work(flops, _tensors(p) * elements(p) * item_bytes(p))


SPEC = Spec(
    "causal_conv1d",
    "a depthwise causal convolution of 2 to 4 taps",
    (
        *(replace(shared, **_OWN.get(shared.name, {})) for shared in mixer.PARAMETERS),
        Parameter("kernel_size", int, 4, "taps", choices=WIDTHS),
    ),
    _work,
    mixer.DERIVED,
    cache="cold",
)
