"""The long convolution's parameters and least work."""

import math
from dataclasses import replace

from sweep.backends.fftconv import BOUNDARIES, ZERO, filters, grid_taps, padded_extents, wraps
from sweep.backends.shared.costs import Work, elements, item_bytes
from sweep.core.point import Params
from sweep.workloads.shared import mixer_spec as mixer
from sweep.workloads.spec import Parameter, Spec

GRID = Parameter("grid", str, "single", "filter extent: R, or 2R - 1", ("single", "double"))
BOUNDARY = Parameter(
    "boundary", str, ZERO, "pad with zeros, or wrap round on the grid single", BOUNDARIES
)


def transform_flops(p: Params) -> float:
    """One real transform of one channel, at the least size that gives the boundary."""
    points = p["seq_len"] if wraps(p) else math.prod(padded_extents(p))
    return float(2.5 * points * math.log2(points))


def _operand_bytes(p: Params) -> float:
    """Input, filter and output; backwards, the input and filter again, and the three gradients."""
    signal, weights = elements(p), filters(p) * p["hidden_dim"] * math.prod(grid_taps(p))
    values = 5 * signal + 3 * weights if p["backward"] else 2 * signal + weights
    return float(values * item_bytes(p))


def _work(p: Params) -> Work:
    # With the forward pass's spectra kept, the backward pass has as many transforms again.
    transforms = (2 * p["batch_size"] + filters(p)) * (2 if p["backward"] else 1)
    return Work(transforms * p["hidden_dim"] * transform_flops(p), _operand_bytes(p))


SPEC = Spec(
    "fftconv",
    "the long convolution alone, with a white-noise filter",
    (
        *(
            replace(shared, summary="precision of the operands")
            if shared.name == "dtype"
            else shared
            for shared in mixer.PARAMETERS
        ),
        mixer.CAUSAL,
        GRID,
        BOUNDARY,
        Parameter("per_sample_filter", bool, False, "a filter for each sample, as FiLM gives"),
    ),
    _work,
    mixer.DERIVED,
    cache="cold",
)
