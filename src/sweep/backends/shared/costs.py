"""What estimates of a call's time and memory are made of."""

from collections.abc import Callable
from dataclasses import dataclass

from sweep.core.device import GIB, Card
from sweep.core.point import Params

LAYER_OVERHEAD_MS = 0.3


@dataclass(frozen=True)
class Work:
    """The least that one call must do, on any backend."""

    flops: float
    bytes: float


@dataclass(frozen=True)
class Estimate:
    """What one call is expected to cost on a backend. Good to a small factor."""

    ms: float
    mem_gb: float
    setup_ms: float = 0.0  # before the first call, where that grows with the point


Estimator = Callable[[Params, Work, Card], Estimate]


def tokens(p: Params) -> float:
    return float(p["batch_size"] * p["seq_len"])


def elements(p: Params) -> float:
    return tokens(p) * float(p["hidden_dim"])


def item_bytes(p: Params) -> int:
    return 4 if p["dtype"] == "fp32" else 2


def projection_flops(p: Params) -> float:
    """`qkv_proj` and `out_proj`."""
    return 8 * elements(p) * float(p["hidden_dim"])


def passes(p: Params) -> int:
    """A backward pass costs about two forward ones."""
    return 3 if p["backward"] else 1


def busy_ms(card: Card, flops: float, traffic: float) -> float:
    """Flops and then bytes, each at the card's full rate."""
    return flops / (card.tflops * 1e9) + traffic / (card.gbps * 1e6)


def layer_estimate(p: Params, card: Card, flops: float, traffic: float, peak: float) -> Estimate:
    """From a forward pass's flops at the card's full rate, its traffic and its peak in bytes."""
    ms = busy_ms(card, flops, traffic) * passes(p)
    return Estimate(LAYER_OVERHEAD_MS + ms, peak * passes(p) / GIB)
