"""The short causal convolution's parameters and costs."""

from dataclasses import replace
from typing import Any

from sweep.backends.causal_conv1d import WIDTHS
from sweep.core.device import GIB, Card
from sweep.core.point import Params
from sweep.workloads import mixer_spec as mixer
from sweep.workloads.spec import Costs, Estimate, Parameter, Spec, Work

# Plain PyTorch pads a copy first, and its depthwise kernel is far from the memory's speed.
PLAIN_SLOWDOWN = 6
CALL_OVERHEAD_MS = 0.03

# How the parameters that it shares with the layers differ here.
_OWN: dict[str, dict[str, Any]] = {
    "data_dim": {"choices": (1,)},
    "dtype": {"summary": "precision of the operands"},
}


def _tensors(p: Params) -> int:
    """x and y. The backward pass reads y's gradient and x again, and writes x's gradient."""
    return 5 if p["backward"] else 2


def _work(p: Params) -> Work:
    flops = 2 * p["kernel_size"] * mixer.elements(p) * mixer.passes(p)
    return Work(flops, _tensors(p) * mixer.elements(p) * mixer.item_bytes(p))


def _estimate(p: Params, backend: str, card: Card) -> Estimate:
    moved, plain = _work(p).bytes, backend == "torch"
    ms = moved / (card.gbps * 1e6) * (PLAIN_SLOWDOWN if plain else 1)
    held = (4 if p["backward"] else 2) * (1.5 if plain else 1)
    return Estimate(CALL_OVERHEAD_MS + ms, held * mixer.elements(p) * mixer.item_bytes(p) / GIB)


SPEC = Spec(
    "causal_conv1d",
    "a depthwise causal convolution of 2 to 4 taps",
    (
        *(replace(shared, **_OWN.get(shared.name, {})) for shared in mixer.PARAMETERS),
        Parameter("kernel_size", int, 4, "taps", choices=WIDTHS),
    ),
    Costs(_work, _estimate),
    mixer.DERIVED,
    cache="cold",
)
