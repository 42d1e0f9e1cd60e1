"""The whole layer where no gradient is needed.

The gates and the filter network are passes of their own. They need all channels of a few tokens,
where a transform needs many tokens of one channel.
"""

import torch
from torch import Tensor

from sweep.ops.dispatch.operands import in_dtype, in_fp32
from sweep.ops.hyena import filter as filters
from sweep.ops.hyena import narrow, rows
from sweep.ops.hyena.convolution import InPasses, LongConvolution, prepared
from sweep.ops.hyena.plans import Plan, Settings
from sweep.ops.hyena.pytorch import FilterWeights, TokenWeights, refined_tokens
from sweep.ops.replay.function import replayed


def filter_spectrum(
    network: FilterWeights, extents: torch.Size, grid: str, causal: bool, dtype: torch.dtype
) -> Tensor:
    """The transform of the filter with its shortcut."""
    settings = Settings(extents, grid, causal, dtype, network.gated, network.shortcut.device)
    plan, convolution = prepared(settings, False, False, False)
    assert isinstance(convolution, InPasses)
    return convolution.forwards.spectrum(filters.generate(plan, network), in_fp32(network.shortcut))


def forward(
    x: Tensor,
    weights: TokenWeights,
    network: FilterWeights,
    spectrum: Tensor | None,
    grid: str,
    causal: bool,
    dtype: torch.dtype,
) -> Tensor:
    """`WholeLayer.forward`."""
    operands = [each for each in (x, *weights, *network, spectrum) if each is not None]
    return replayed(_forward, operands, network.std is not None, grid, causal, dtype)


def _forward(
    operands: list[Tensor], gated: bool, grid: str, causal: bool, dtype: torch.dtype
) -> Tensor:
    x, weights, rest = operands[0], TokenWeights.of(operands[1:6], gated), operands[6:]
    spectrum = rest.pop() if len(rest) > 9 + gated else None
    network = FilterWeights(*rest)
    y = _mix(x, weights, network, spectrum, grid, causal, dtype)
    if count := refined_tokens(x.shape[1], causal, dtype):
        start = filters.first_taps(network, x.shape[1], grid, count)
        y[:, :count] = _mix(x[:, :count], weights, start, None, "double", causal, dtype)
    return y


def _mix(
    x: Tensor,
    weights: TokenWeights,
    network: FilterWeights,
    spectrum: Tensor | None,
    grid: str,
    causal: bool,
    dtype: torch.dtype,
) -> Tensor:
    shape, gated = x.shape, network.gated
    is_narrow = shape[-1] == narrow.CHANNELS
    settings = Settings(shape[1:-1], grid, causal, dtype, gated, x.device)
    batched = shape[0] > 1 and spectrum is None
    plan, convolution = prepared(settings, gated and not is_narrow, batched, False)
    u = plan.empty_planes(x)
    if not is_narrow:
        source = rows.inner_gate(plan, u, rows.to_rows(weights.qkv, in_dtype(x, dtype)), weights)
        u = _convolved(plan, convolution, u, network, spectrum)
        output = rows.outer_gate(plan, u, source, weights)
        del u, source
        return rows.to_tokens(weights.out, output, shape)
    steps = narrow.Narrow(plan, x, weights)
    steps.inner_gate(u)
    return steps.output(_convolved(plan, convolution, u, network, spectrum), dtype)


def _convolved(
    plan: Plan,
    convolution: LongConvolution,
    u: Tensor,
    network: FilterWeights,
    spectrum: Tensor | None,
) -> Tensor:
    if spectrum is None:
        h = filters.generate(plan, network)
        return convolution.convolve(u, h, in_fp32(network.shortcut), keep=False)
    assert isinstance(convolution, InPasses)
    convolution.forwards.multiply(u, u, spectrum)
    return u
