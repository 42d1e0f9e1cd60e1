"""Hyena's backend `native_tiled`: the whole forward pass, on csrc/hyena."""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from sweep.core.units import rounded_up
from sweep.ops.dispatch.operands import aligned, in_dtype, in_fp32
from sweep.ops.hyena.op import WholeLayer
from sweep.ops.hyena.plain import (
    NORM_EPS,
    FilterWeights,
    TokenWeights,
    filter_taps,
    grid_radii,
    refined_tokens,
)
from sweep.ops.loading import loader
from sweep.ops.loading.library import Constants
from sweep.ops.long_conv.geometry import Window
from sweep.ops.long_conv.tiled.convolution import Convolution
from sweep.ops.long_conv.tiled.planning import VALUES, Dtypes, plan

_LIBRARY = "hyena/forward"
# At this hidden size the projections are cheaper inside our kernels than as products of their own.
NARROW_CHANNELS = 8
_RUN = 8  # tokens that the kernels move at once, if the last extent is a multiple of it
_TAPS_TOGETHER = 16  # one sector of device memory in bf16
_PITCH_MULTIPLE = 64  # cuBLAS's fastest kernels need aligned rows


class _Layer(NamedTuple):
    """All that follows from the extents, the settings and the dtype."""

    constants: Constants
    radii: tuple[int, ...]
    filter_shape: tuple[int, ...]
    planes: torch.dtype  # of what the convolution takes and gives
    convolution: Convolution


def _filter_spectrum(
    network: FilterWeights, extents: torch.Size, grid: str, causal: bool, dtype: torch.dtype
) -> Tensor:
    """The transform of the filter with its shortcut."""
    layer = _layer(extents, grid, causal, dtype, network.shortcut.device)
    return layer.convolution.spectrum(_filter(layer, network), in_fp32(network.shortcut))


def binaries(
    extents: tuple[int, ...], grid: str, causal: bool, dtype: torch.dtype, device: torch.device
) -> list[tuple[str, Constants]]:
    """What a layer of any hidden size needs built, for `loader.load_together`."""
    layer = _planned(extents, grid, causal, dtype, device)
    return [(_LIBRARY, layer.constants), *layer.convolution.binaries]


def _forward(
    x: Tensor,
    weights: TokenWeights,
    network: FilterWeights,
    spectrum: Tensor | None,
    grid: str,
    causal: bool,
    dtype: torch.dtype,
) -> Tensor:
    mix = _narrow if x.shape[-1] == NARROW_CHANNELS else _wide
    layer = _layer(x.shape[1:-1], grid, causal, dtype, x.device)
    y = mix(layer, x, weights, network, spectrum, dtype)
    if count := refined_tokens(x.shape[1], causal, dtype):
        start = first_taps(network, x.shape[1], grid, count)
        layer = _layer((count,), "double", causal, dtype, x.device)
        y[:, :count] = mix(layer, x[:, :count], weights, start, None, dtype)
    return y


def _narrow(
    layer: _Layer,
    x: Tensor,
    weights: TokenWeights,
    network: FilterWeights,
    spectrum: Tensor | None,
    dtype: torch.dtype,
) -> Tensor:
    inputs = narrow_inputs(x, weights)
    u = _empty_planes(layer, x)
    loader.op(_LIBRARY, "narrow_gate", layer.constants)(u, *inputs, *norm_inputs(weights))
    _long_conv_(layer, u, network, spectrum)
    y = u.new_empty(x.shape, dtype=dtype)
    output = loader.op(_LIBRARY, "narrow_output", layer.constants)
    output(y, u, *inputs, in_fp32(weights.out), None, 0.0)
    return y


def _wide(
    layer: _Layer,
    x: Tensor,
    weights: TokenWeights,
    network: FilterWeights,
    spectrum: Tensor | None,
    dtype: torch.dtype,
) -> Tensor:
    channels = x.shape[-1]
    tokens = x.numel() // channels
    pitch = rounded_up(tokens, _PITCH_MULTIPLE)
    qkv = x.new_empty((3 * channels, pitch), dtype=dtype)
    rows = qkv if pitch == tokens else qkv[:, :tokens]
    torch.mm(
        in_dtype(weights.qkv, dtype), in_dtype(x, dtype).reshape(tokens, channels).t(), out=rows
    )
    inputs = (qkv, in_fp32(weights.short_conv))
    u = _empty_planes(layer, x)
    loader.op(_LIBRARY, "wide_gate", layer.constants)(u, *inputs, *norm_inputs(weights))
    _long_conv_(layer, u, network, spectrum)
    gated = u.new_empty((channels, pitch), dtype=dtype)
    loader.op(_LIBRARY, "wide_output", layer.constants)(gated, u, *inputs)
    del u, qkv, rows, inputs
    y = gated.new_empty(x.shape, dtype=dtype)
    rows = gated if pitch == tokens else gated[:, :tokens]
    torch.mm(rows.t(), in_dtype(weights.out, dtype).t(), out=y.view(tokens, channels))
    return y


def narrow_inputs(x: Tensor, weights: TokenWeights) -> tuple[Tensor, Tensor, Tensor]:
    """What the kernels for hidden size 8 take to make q, k and v."""
    return aligned(in_fp32(x)), in_fp32(weights.qkv), in_fp32(weights.short_conv)


def norm_inputs(weights: TokenWeights) -> tuple[Tensor, Tensor, float]:
    """What a gate's kernel takes for the norm."""
    return in_fp32(weights.norm_weight), in_fp32(weights.norm_bias), NORM_EPS


def first_taps(network: FilterWeights, length: int, grid: str, count: int) -> FilterWeights:
    """A network that gives this one's first causal taps on the double grid of `count` tokens."""
    (radius,) = grid_radii((length,), grid)
    return network._replace(embed_weight=network.embed_weight.float() * ((count - 1) / radius))


def _long_conv_(layer: _Layer, u: Tensor, network: FilterWeights, spectrum: Tensor | None) -> None:
    if spectrum is None:
        layer.convolution.convolve(u, u, _filter(layer, network), in_fp32(network.shortcut))
    else:
        layer.convolution.multiply(u, u, spectrum)


def _filter(layer: _Layer, network: FilterWeights) -> Tensor:
    *weights, shortcut = network
    h = shortcut.new_empty((1, shortcut.shape[0], *layer.filter_shape), dtype=layer.planes)
    generate = loader.op(_LIBRARY, "generate_filter", layer.constants)
    generate(h, [in_fp32(weight) for weight in weights], layer.radii)
    return h


def _empty_planes(layer: _Layer, x: Tensor) -> Tensor:
    batch, *extents, channels = x.shape
    return x.new_empty((batch, channels, *extents), dtype=layer.planes)


@functools.lru_cache(maxsize=1024)
def _layer(
    extents: tuple[int, ...], grid: str, causal: bool, dtype: torch.dtype, device: torch.device
) -> _Layer:
    loader.load_together(binaries(extents, grid, causal, dtype, device))
    return _planned(extents, grid, causal, dtype, device)


def _planned(
    extents: tuple[int, ...], grid: str, causal: bool, dtype: torch.dtype, device: torch.device
) -> _Layer:
    radii = grid_radii(extents, grid)
    taps = filter_taps(radii, causal)
    pitch = rounded_up(taps[-1], _TAPS_TOGETHER if taps[-1] > _TAPS_TOGETHER else 2)
    shape = (*taps[:-1], pitch)
    window = Window((0,) if causal else radii, tuple(extents))
    planes = dtype if dtype == torch.bfloat16 else torch.float32
    constants = (
        ("rank", len(extents)),
        ("dtype", VALUES[dtype]),
        ("causal", int(causal)),
        ("alignment", math.gcd(extents[-1], _RUN)),
        ("gated", 0),
    )
    # A pass spreads its rounding evenly, but a causal output starts far smaller than it ends.
    dtypes = Dtypes(planes, planes, planes, between=torch.float32 if causal else planes)
    convolution = plan(extents, taps, shape, window, dtypes, device)
    return _Layer(constants, radii, shape, planes, convolution)


LAYER = WholeLayer(_forward, _filter_spectrum)
