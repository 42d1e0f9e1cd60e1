"""Hyena's parameters and least work."""

import math
from dataclasses import replace

from sweep.backends.causal_conv1d import FAMILY as SHORT_CONVS
from sweep.backends.fftconv import taps
from sweep.backends.hyena import FILTER_WIDTH
from sweep.backends.shared.costs import (
    Work,
    elements,
    projection_flops,
)
from sweep.core.point import Params
from sweep.workloads.fftconv.spec import GRID, transform_flops
from sweep.workloads.shared import mixer_spec as mixer
from sweep.workloads.spec import Parameter, Spec


def _work(p: Params) -> Work:
    channels, dims = p["hidden_dim"], p["data_dim"]
    network = 2 * FILTER_WIDTH * (dims + 2 * FILTER_WIDTH + channels) * math.prod(taps(p))
    transform = channels * transform_flops(p)
    filter_flops = 0 if p["cache_filter"] else network + transform
    short_conv = 2 * 3**dims * 3 * elements(p)
    signal_flops = projection_flops(p) + short_conv + 2 * p["batch_size"] * transform
    return mixer.layer_work(p, filter_flops + signal_flops)


SPEC = Spec(
    "hyena",
    "gated long convolution with an implicit filter",
    (
        *mixer.PARAMETERS,
        replace(mixer.CAUSAL, default=lambda p: p["data_dim"] == 1),
        GRID,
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
)
