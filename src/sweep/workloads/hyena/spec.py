"""Hyena's parameters and least work."""

import math
from dataclasses import replace

from sweep.backends.causal_conv1d import FAMILY as SHORT_CONVS
from sweep.backends.fftconv import grid_taps, wraps
from sweep.backends.hyena import FILTER_WIDTH, FORMS, PLAIN, state_bytes, weights
from sweep.backends.shared.costs import Work, elements, item_bytes, projection_flops
from sweep.core.point import Params
from sweep.workloads.fftconv.spec import BOUNDARY, GRID, transform_flops
from sweep.workloads.shared import mixer_spec as mixer
from sweep.workloads.shared.decode_spec import DECODE
from sweep.workloads.spec import Parameter, Spec


def _work(p: Params) -> Work:
    if p["decode"]:  # The state and the projections are read, and each value is used once a sample.
        read = state_bytes(p) + 4 * p["hidden_dim"] ** 2 * item_bytes(p)
        each = p["hidden_dim"] * (4 * p["hidden_dim"] + math.prod(grid_taps(p)))
        return Work(2 * p["batch_size"] * each, read)
    channels, dims, width = p["hidden_dim"], p["data_dim"], p["filter_width"]
    network = 2 * width * (dims + 2 * width + channels) * math.prod(grid_taps(p))
    transform = channels * transform_flops(p)
    is_cached = p["cache_filter"] and not p["backward"]  # Training generates it on every call.
    filter_flops = 0 if is_cached else network + transform
    short_conv = 2 * 3**dims * 3 * elements(p)
    signal_flops = projection_flops(p) + short_conv + 2 * p["batch_size"] * transform
    return mixer.layer_work(p, filter_flops + signal_flops)


def _causal(p: Params) -> bool:
    return bool(p["decode"] or (p["data_dim"] == 1 and not wraps(p)))


SPEC = Spec(
    "hyena",
    "gated long convolution with an implicit filter",
    (
        *mixer.PARAMETERS,
        BOUNDARY,
        DECODE,
        replace(mixer.CAUSAL, default=_causal),
        GRID,
        Parameter("form", str, PLAIN, "its gates, norms and mask", FORMS),
        Parameter("filter_width", int, FILTER_WIDTH, "width of the filter's network"),
        Parameter("cache_filter", bool, False, "generate the filter once, not on every call"),
        Parameter(
            "short_conv_backend",
            str,
            "auto",
            "for a causal short conv that the backend does not fuse",
            (*SHORT_CONVS.chains, *SHORT_CONVS.names),
        ),
    ),
    _work,
    mixer.DERIVED,
    mixer="hyena",
    weights=weights,
)
