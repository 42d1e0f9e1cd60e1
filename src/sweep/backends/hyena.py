"""The backends of the Hyena layer: those of its long convolution, and the peer's own layer."""

import math
from dataclasses import replace

from sweep.backends.fftconv import (
    BACKENDS,
    CHAINS,
    NATIVE_FUSED,
    NATIVE_TILED,
    padded_extents,
    taps,
    tiled_scratch,
)
from sweep.backends.shared.backend import CAUSAL_IN_1D, Backend, Family, Limit
from sweep.backends.shared.costs import (
    Estimate,
    Work,
    elements,
    layer_estimate,
    projection_flops,
)
from sweep.core.device import Card
from sweep.core.point import Params

FILTER_WIDTH = 32

# Without gradients `native_tiled` runs the whole layer, in far fewer launches.
FOR_TRAINING = Limit(
    "fuses only the long convolution, so is taken only for training",
    lambda p, _: bool(p.get("backward")),
)
# At hidden size 8 the projections are in our kernels. Otherwise cuBLAS counts tokens in 32 bits.
TOO_MANY_TOKENS = 2**31
TOKENS_FIT = Limit(
    "needs fewer than 2^31 tokens in a batch, except at hidden size 8",
    lambda p, _: p["hidden_dim"] == 8 or p.get("batch_size", 1) * p["seq_len"] < TOO_MANY_TOKENS,
)


def _plain_estimate(p: Params, _: Work, card: Card) -> Estimate:
    """PyTorch around a long convolution."""
    padded = math.prod(padded_extents(p)) * p["batch_size"] * p["hidden_dim"]
    transforms = 28 * elements(p) + 18 * padded
    network = 4 * elements(p) + 16 * FILTER_WIDTH * math.prod(taps(p))
    # On a CPU the short convolution may first unfold every tap of q, k and v.
    unfolded = (28 + 6 * 3 ** p["data_dim"]) * elements(p)
    peak = max(transforms, network, unfolded if card.device.kind == "cpu" else 0)
    return layer_estimate(p, card, projection_flops(p), 1000 * padded, peak)


def _tiled_estimate(p: Params, work: Work, card: Card) -> Estimate:
    if p["backward"]:
        return _plain_estimate(p, work, card)
    # Between its passes the signal and the filter are in bf16, or else in fp32.
    value_bytes = 2 if p["dtype"] == "bf16" else 4
    planes, narrow = value_bytes * elements(p), p["hidden_dim"] == 8
    padded = p["hidden_dim"] * math.prod(padded_extents(p))
    traffic = 12 * elements(p) + (6 if narrow else 20) * planes + 30 * p["batch_size"] * padded
    kept = 4 * padded if p["cache_filter"] else 0
    generated = value_bytes * p["hidden_dim"] * math.prod(taps(p))
    activations = 4 * elements(p) + (2 if narrow else 5) * planes
    peak = activations + generated + kept + tiled_scratch(p)
    return layer_estimate(p, card, projection_flops(p), traffic, peak)


_FOR_THE_LAYER = {
    NATIVE_FUSED.name: replace(
        NATIVE_FUSED, estimate=_plain_estimate, chain_limits=(FOR_TRAINING,)
    ),
    NATIVE_TILED.name: replace(
        NATIVE_TILED,
        implementation="sweep.ops.hyena.tiled:LAYER",
        estimate=_tiled_estimate,
        limits=(*NATIVE_TILED.limits, TOKENS_FIT),
    ),
}
CONVOLUTIONS = [
    _FOR_THE_LAYER.get(backend.name) or replace(backend, estimate=_plain_estimate)
    for backend in BACKENDS
]

NVSUBQ = Backend(
    "nvsubq",
    "nvSubquadratic's own layer",
    estimate=_plain_estimate,
    bench="sweep.workloads.hyena.bench:PeerBench",
    imports=("nvsubquadratic.modules.hyena_nd",),
    distributions=("nvsubquadratic",),
    install="pip install --no-deps nvsubquadratic==0.2.0 einops",
)

FAMILY = Family(
    "sweep.workloads.hyena.bench:OwnBench", (*CONVOLUTIONS, NVSUBQ), CHAINS, (CAUSAL_IN_1D,)
)
