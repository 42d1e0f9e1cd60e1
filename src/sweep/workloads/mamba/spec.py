"""Mamba's parameters and costs."""

from sweep.core.device import Card
from sweep.core.point import Params
from sweep.workloads import mixer_spec as mixer
from sweep.workloads.spec import Costs, Estimate, Parameter, Spec, Work

EXPAND = 2
STATE = 128
CONV_WIDTH = 4


def _steps(p: Params) -> float:
    """Tokens times directions."""
    return mixer.tokens(p) * (1 if p["causal"] else 2)


def _work(p: Params) -> Work:
    inner = EXPAND * p["hidden_dim"]
    projected = 2 * inner + 2 * STATE + inner // p["mamba_headdim"]
    projections = 2 * p["hidden_dim"] * (projected + inner)
    conv = 2 * CONV_WIDTH * (inner + 2 * STATE)
    return mixer.layer_work(p, _steps(p) * (projections + conv + 4 * inner * STATE))


def _estimate(p: Params, backend: str, card: Card) -> Estimate:
    width = EXPAND * p["hidden_dim"] + 2 * STATE
    on_cpu = card.device.kind == "cpu"
    traffic = _steps(p) * width * (360 if on_cpu else 60)
    # The scan holds one piece at a time, and computes it again for the gradients.
    piece = min(12 * width * mixer.tokens(p), 2**24 if on_cpu else 2**30)
    flops = _work(p).flops / mixer.passes(p)
    return mixer.layer_estimate(p, card, flops, traffic, 14 * mixer.elements(p) + piece)


def _conflict(p: Params) -> tuple[str, str] | None:
    inner = EXPAND * p["hidden_dim"]
    if inner % p["mamba_headdim"]:
        return (
            "mamba_headdim",
            f"{p['mamba_headdim']} does not divide {EXPAND} x hidden_dim = {inner}",
        )
    return None


SPEC = Spec(
    "mamba",
    "Mamba2, forwards and backwards over the tokens in raster order",
    (*mixer.PARAMETERS, mixer.CAUSAL, Parameter("mamba_headdim", int, 64, "channels in a head")),
    Costs(_work, _estimate),
    mixer.DERIVED,
    _conflict,
    mixer=lambda _: "mamba",
)
