"""Mamba's parameters and least work."""

from sweep.backends.mamba import (
    CONV_WIDTH,
    EXPAND,
    STATE_SIZE,
    projected_channels,
    steps,
)
from sweep.backends.shared.costs import (
    Work,
)
from sweep.core.point import Params
from sweep.workloads.shared import mixer_spec as mixer
from sweep.workloads.spec import Parameter, Spec


def _work(p: Params) -> Work:
    inner = EXPAND * p["hidden_dim"]
    projected = projected_channels(inner, p["mamba_headdim"])
    projections = 2 * p["hidden_dim"] * (projected + inner)
    conv = 2 * CONV_WIDTH * (inner + 2 * STATE_SIZE)
    return mixer.layer_work(p, steps(p) * (projections + conv + 4 * inner * STATE_SIZE))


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
    _work,
    mixer.DERIVED,
    _conflict,
    mixer="mamba",
)
