"""Mamba's parameters and least work."""

from sweep.backends.mamba import EXPAND, STATE_SIZE, Sizes, state_bytes, steps, weights
from sweep.backends.shared.costs import Work, item_bytes
from sweep.core.point import Params
from sweep.workloads.shared import mixer_spec as mixer
from sweep.workloads.shared.decode_spec import CAUSAL, DECODE
from sweep.workloads.spec import Parameter, Spec


def _work(p: Params) -> Work:
    flops = Sizes.of(p).flops
    if p["decode"]:  # The state is read and written.
        return Work(p["batch_size"] * flops, 2 * state_bytes(p) + weights(p) * item_bytes(p))
    return mixer.layer_work(p, steps(p) * flops)


def _conflict(p: Params) -> tuple[str, str] | None:
    inner = p["expand"] * p["hidden_dim"]
    if inner % p["mamba_headdim"]:
        return (
            "mamba_headdim",
            f"{p['mamba_headdim']} does not divide {p['expand']} x hidden_dim = {inner}",
        )
    return None


SPEC = Spec(
    "mamba",
    "Mamba2, forwards and backwards over the tokens in raster order",
    (
        *mixer.PARAMETERS,
        DECODE,
        CAUSAL,
        Parameter("mamba_headdim", int, 64, "channels in a head"),
        Parameter("expand", int, EXPAND, "a block's channels over hidden_dim"),
        Parameter("state_size", int, STATE_SIZE, "values in each channel's state"),
    ),
    _work,
    mixer.DERIVED,
    _conflict,
    mixer="mamba",
    weights=weights,
)
