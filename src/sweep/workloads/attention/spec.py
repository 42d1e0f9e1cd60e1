"""Attention's parameters and least work."""

from sweep.backends.attention import scores
from sweep.backends.shared.costs import (
    Work,
    projection_flops,
)
from sweep.core.point import Params
from sweep.workloads.shared import mixer_spec as mixer
from sweep.workloads.spec import Parameter, Spec


def _work(p: Params) -> Work:
    core = 4 * scores(p) * (p["hidden_dim"] // p["num_heads"])
    return mixer.layer_work(p, core + projection_flops(p))


def _conflict(p: Params) -> tuple[str, str] | None:
    if p["hidden_dim"] % p["num_heads"]:
        return "num_heads", f"{p['num_heads']} heads do not divide hidden_dim {p['hidden_dim']}"
    return None


SPEC = Spec(
    "attention",
    "softmax attention over all tokens, with rotary embedding",
    (*mixer.PARAMETERS, mixer.CAUSAL, Parameter("num_heads", int, 2, "attention heads")),
    _work,
    mixer.DERIVED,
    _conflict,
    mixer="attention",
)
