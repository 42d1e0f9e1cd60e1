"""Attention's parameters and costs."""

from sweep.core.device import Card
from sweep.core.point import Params
from sweep.workloads import mixer_spec as mixer
from sweep.workloads.spec import Costs, Estimate, Parameter, Spec, Work

# A flash kernel spends about this many channels' worth of time on each score's softmax.
SOFTMAX_CHANNELS = 128


def _scores(p: Params) -> float:
    return mixer.tokens(p) * float(p["seq_len"] * p["num_heads"]) * (0.5 if p["causal"] else 1)


def _work(p: Params) -> Work:
    core = 4 * _scores(p) * (p["hidden_dim"] // p["num_heads"])
    return mixer.layer_work(p, core + mixer.projection_flops(p))


def _estimate(p: Params, backend: str, card: Card) -> Estimate:
    core = 4 * _scores(p) * (p["hidden_dim"] // p["num_heads"] + SOFTMAX_CHANNELS)
    off_tensor_cores = p["dtype"] == "fp32" and card.device.kind == "cuda"
    flops = (core + mixer.projection_flops(p)) * (8 if off_tensor_cores else 1)
    return mixer.layer_estimate(p, card, flops, 200 * mixer.elements(p), 28 * mixer.elements(p))


def _conflict(p: Params) -> tuple[str, str] | None:
    if p["hidden_dim"] % p["num_heads"]:
        return "num_heads", f"{p['num_heads']} heads do not divide hidden_dim {p['hidden_dim']}"
    return None


SPEC = Spec(
    "attention",
    "softmax attention over all tokens, with rotary embedding",
    (*mixer.PARAMETERS, mixer.CAUSAL, Parameter("num_heads", int, 2, "attention heads")),
    Costs(_work, _estimate),
    mixer.DERIVED,
    _conflict,
    mixer=lambda backend: backend if backend in ("flex", "fa4") else "attention",
)
