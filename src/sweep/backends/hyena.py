"""The backends of the Hyena layer: those of its long convolution, and nvSubquadratic's layer."""

import math
from dataclasses import replace
from functools import partial

from sweep.backends.fftconv import (
    BACKENDS,
    CHAINS,
    LIMITS,
    NATIVE_FUSED,
    NATIVE_TILED,
    TORCH_FFT,
    grid_halves,
    grid_taps,
    padded_extents,
    taps,
    tiled_scratch,
    wraps,
)
from sweep.backends.shared.backend import UP_TO_FP32, Backend, Family, Limit, capability_from
from sweep.backends.shared.costs import (
    Estimate,
    Work,
    busy_ms,
    elements,
    item_bytes,
    layer_estimate,
    passes,
    projection_flops,
)
from sweep.backends.shared.decode import DECODE_LIMITS, NO_STEP, ONLY_DECODES, step_estimate
from sweep.backends.shared.look import BLUE, RIVAL
from sweep.core.device import Card
from sweep.core.point import Params

FILTER_WIDTH = 32
FILTER_DEPTH = 3
PLAIN, GATED = FORMS = ("plain", "gated")
OTHER = "other"  # the `form` of a call whose layer is exactly neither
# The values of a piece of context, which bound the memory that reading it takes.
CONTEXT_PIECE_ELEMENTS = 1 << 24


def weights(p: Params) -> int:
    channels, dims, width = p["hidden_dim"], p["data_dim"], p["filter_width"]
    network = width * (dims + 1) + (2 * width + channels) * (width + 1)
    # For each channel: the short conv, the shortcut, two values of norms, and the mask's widths.
    each = 3 * 3**dims + 1 + 2 + (dims if p["form"] == GATED else 0)
    return int(4 * channels**2 + network + each * channels)


def with_new_token(p: Params) -> Params:
    """The parameters of a forward pass over a step's context and its token."""
    length = p["seq_len"] + 1
    return {**p, "resolution": length, "extents": (length,), "seq_len": length, "decode": False}


def state_bytes(p: Params) -> int:
    """Each sample's history, the filter, and two inputs of the short conv."""
    batch, slots = p["batch_size"], math.prod(grid_taps(with_new_token(p)))
    return int(item_bytes(p) * p["hidden_dim"] * ((batch + 1) * slots + 6 * batch))


def exact_form(p: Params) -> str | None:
    """The point's form, or None if another parameter departs from it."""
    usual = not wraps(p) and p.get("filter_width", FILTER_WIDTH) == FILTER_WIDTH
    return p.get("form", PLAIN) if usual else None


def has_whole_layer(form: str | None, backward: bool, value_bytes: int) -> bool:
    """Whether `native_tiled` runs every step of a layer of exactly this form in its own kernels.

    The filter network's gradients are exact enough only beside values of 16 bits.
    """
    return form in FORMS and (not backward or value_bytes == 2)


def is_whole(p: Params) -> bool:
    backward = bool(p.get("backward"))
    return not p.get("decode") and has_whole_layer(exact_form(p), backward, item_bytes(p))


NOT_WHOLE = Limit(
    "fuses only the long convolution, where native_tiled runs the whole layer",
    lambda p, _: not is_whole(p),
)
# At hidden size 8 the projections are in our kernels. Otherwise cuBLAS counts tokens in 32 bits.
TOO_MANY_TOKENS = 2**31
TOKENS_FIT = Limit(
    "needs fewer than 2^31 tokens in a batch, except forwards at hidden size 8",
    lambda p, _: (
        (p["hidden_dim"] == 8 and not p.get("backward"))
        or p.get("batch_size", 1) * p["seq_len"] < TOO_MANY_TOKENS
        or not is_whole(p)
    ),
)


def _unfused_estimate(p: Params, _: Work, card: Card) -> Estimate:
    """PyTorch's operations around a backend's long convolution."""
    padded = math.prod(padded_extents(p)) * p["batch_size"] * p["hidden_dim"]
    # The gated form's norms and mask leave more to keep for the gradients.
    gated = 6 * elements(p) if p["form"] == GATED and p["backward"] else 0
    transforms = 28 * elements(p) + 18 * padded + gated
    network = 16 * elements(p) + 16 * p["filter_width"] * math.prod(grid_taps(p))
    # On a CPU the short convolution may first unfold every tap of q, k and v.
    unfolded = (28 + 6 * 3 ** p["data_dim"]) * elements(p)
    peak = max(transforms, network, unfolded if card.device.kind == "cpu" else 0)
    return layer_estimate(p, card, projection_flops(p), 1000 * padded, peak)


def _tiled_estimate(p: Params, work: Work, card: Card) -> Estimate:
    if not is_whole(p):
        return _unfused_estimate(p, work, card)
    # Between its passes the signal and the filter are in bf16, or else in fp32.
    value_bytes = 2 if p["dtype"] == "bf16" else 4
    planes, narrow = value_bytes * elements(p), p["hidden_dim"] == 8 and not p["backward"]
    padded = p["hidden_dim"] * math.prod(padded_extents(p))
    traffic = 12 * elements(p) + (6 if narrow else 20) * planes + 30 * p["batch_size"] * padded
    kept = 4 * padded if p["cache_filter"] else 0
    generated = value_bytes * p["hidden_dim"] * math.prod(taps(p))
    activations = 4 * elements(p) + (2 if narrow else 8 if p["form"] == GATED else 5) * planes
    peak = activations + generated + kept + tiled_scratch(p)
    if p["backward"]:
        peak = (10 * elements(p) + 15 * planes + 2 * generated + 1.5 * tiled_scratch(p)) / passes(p)
    return layer_estimate(p, card, projection_flops(p), traffic, peak)


def _step_estimate(slowdown: float, p: Params, work: Work, card: Card) -> Estimate:
    """While a batch's state is filled, one sample's lies beside it, and a piece's temporaries."""
    batch, context = p["batch_size"], p["seq_len"] * p["hidden_dim"]
    beside = 2 / (batch + 1) if batch > 1 else 0
    held = (
        state_bytes(p) * (1 + beside) + 4 * weights(p) + 48 * min(context, CONTEXT_PIECE_ELEMENTS)
    )
    context_ms = busy_ms(card, 6 * context * p["hidden_dim"], 150 * context)
    return step_estimate(p, work, card, slowdown=slowdown, held=held, context_ms=context_ms)


def _torch_estimate(p: Params, work: Work, card: Card) -> Estimate:
    return _step_estimate(8, p, work, card) if p["decode"] else _unfused_estimate(p, work, card)


_FOR_THE_LAYER = {
    TORCH_FFT.name: replace(TORCH_FFT, estimate=_torch_estimate),
    NATIVE_FUSED.name: replace(NATIVE_FUSED, estimate=_unfused_estimate, chain_limits=(NOT_WHOLE,)),
    NATIVE_TILED.name: replace(
        NATIVE_TILED,
        implementation="sweep.ops.hyena.tiled:LAYER",
        estimate=_tiled_estimate,
        limits=(*NATIVE_TILED.limits, TOKENS_FIT),
    ),
}


def _for_the_layer(backend: Backend) -> Backend:
    own = _FOR_THE_LAYER.get(backend.name) or replace(backend, estimate=_unfused_estimate)
    return own if backend is TORCH_FFT else replace(own, limits=(NO_STEP, *own.limits))


NATIVE_STEP = Backend(
    "native_step",
    "our step for decoding: one pass over the history",
    "sweep.ops.long_conv.step_kernel:last_output",
    partial(_step_estimate, 1.2),
    limits=(ONLY_DECODES, UP_TO_FP32, capability_from(8)),
    gpu_only=True,
    triton=True,
)

NVSUBQ = Backend(
    "nvsubq",
    "nvSubquadratic's own layer",
    estimate=_unfused_estimate,
    bench="sweep.workloads.hyena.bench:PeerBench",
    limits=(
        NO_STEP,
        Limit("needs a filter of 3 or more taps an axis", lambda p, _: min(grid_halves(p)) >= 2),
    ),
    imports=("nvsubquadratic.modules.hyena_nd",),
    distributions=("nvsubquadratic",),
    install="pip install --no-deps nvsubquadratic==0.2.0 einops",
    look=RIVAL,
)

FAMILY = Family(
    "sweep.workloads.hyena.bench:build",
    (*map(_for_the_layer, BACKENDS), NATIVE_STEP, NVSUBQ),
    {**CHAINS, "auto": (*CHAINS["auto"][:-1], NATIVE_STEP.name, TORCH_FFT.name)},
    (*DECODE_LIMITS, *LIMITS),
    colour=BLUE,
)
