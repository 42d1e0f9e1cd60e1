"""The weights that a point is timed with, and those that bring out faults which these hide."""

import math

import torch

from sweep.backends.fftconv import grid_halves
from sweep.backends.hyena import GATED
from sweep.core.point import Params
from sweep.layers import Hyena
from sweep.workloads.hyena.reference import MASK, NETWORK, NETWORK_LAYERS, NORM, OUTPUT_NORM
from sweep.workloads.shared.mixer_bench import LIMITS

# The share of the limit that rounding the coordinates to fp32 may use up under the noise filter.
ROUNDING_SHARE = 0.25


@torch.no_grad()
def initial_layer(p: Params, backend: str) -> Hyena:
    layer = Hyena(
        p["hidden_dim"],
        p["data_dim"],
        form=p["form"],
        grid=p["grid"],
        causal=p["causal"],
        boundary=p["boundary"],
        filter_width=p["filter_width"],
        cache_filter=p["cache_filter"],
        backend=backend,
        short_conv_backend=p["short_conv_backend"],
    )
    layer.get_parameter(NETWORK + "out_linear.weight").mul_(math.prod(grid_halves(p)) ** -0.5)
    if p["form"] == GATED:
        # Of a new layer's widths, the widest would carry nearly all of some gradients' norms, and
        # the peer's rounded coordinates would take those past its limit.
        layer.get_parameter(MASK).uniform_(0.15, 0.3)
    return layer


def noise_is_white(p: Params) -> bool:
    """In 16 bits: up to about 50K tokens in 1D, and at any size that fits a card in 2D and 3D.

    A longer filter is only rough. Beyond about 2M tokens it forgives a shift by one, so such a
    fault within a fused filter kernel alone is not seen.
    """
    return max(_white_bounds(p)) <= _resolvable(p)


@torch.no_grad()
def make_filter_noise(layer: torch.nn.Module, p: Params) -> None:
    """A smooth filter forgives a shift, and any fault at high frequencies."""
    first = layer.get_parameter(f"{NETWORK}{NETWORK_LAYERS[0]}.weight").uniform_(-1, 1)
    first.mul_(first.new_tensor(_white_bounds(p)).clamp(max=_resolvable(p)))
    if p["form"] == GATED:
        # Wide enough for the far taps to count. Some lie beyond the lower bound.
        layer.get_parameter(MASK).uniform_(0.4, 1.5)[:, 3::4].neg_()


@torch.no_grad()
def vary_constants(layer: torch.nn.Module, p: Params) -> None:
    """These start as zeros and ones, which a kernel could ignore unseen."""
    weight = layer.get_parameter
    for name in NETWORK_LAYERS:
        weight(f"{NETWORK}{name}.bias").uniform_(-math.pi, math.pi)
    weight(NORM + "weight").uniform_(0.5, 1.5)
    if p["form"] == GATED:
        weight(OUTPUT_NORM).uniform_(0.5, 1.5)
    else:
        weight(NORM + "bias").uniform_(-0.1, 0.1)


def _white_bounds(p: Params) -> list[float]:
    """First-layer weights up to these turn each sine by up to pi a tap, along each axis."""
    return [math.pi * half for half in grid_halves(p)]


def _resolvable(p: Params) -> float:
    """The largest first-layer weight that fp32 coordinates are exact enough for."""
    return float(ROUNDING_SHARE * LIMITS[p["dtype"]] * 2**24 / p["data_dim"])
