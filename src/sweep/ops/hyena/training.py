"""The whole layer with its gradients, in 16 bits: `torch.ops.seqsweep.hyena_training`.

The forward pass keeps the projections, both ends of the long convolution and the filter. The
backward pass works out the short conv, the gates and the filter network's activations again,
and for the gated form at hidden size 8 the projections too.
"""

import math
from typing import Any

import torch
from torch import Tensor

from sweep.ops.dispatch.availability import multiprocessors
from sweep.ops.dispatch.operands import in_dtype, in_fp32
from sweep.ops.hyena import filter as filters
from sweep.ops.hyena import narrow, rows
from sweep.ops.hyena.convolution import LongConvolution, prepared
from sweep.ops.hyena.plans import Plan, Settings, planes_dtype, stored_taps
from sweep.ops.hyena.pytorch import FilterWeights, TokenWeights, filter_taps, grid_radii
from sweep.ops.hyena.rows import Gate
from sweep.ops.hyena.second_order import differentiable_gradients

# Below this many weights cuBLAS leaves most of the card idle in a sum over tokens.
_FEW_WEIGHTS = 1 << 14
_MOST_SPLITS, _LEAST_SPLIT_TOKENS = 1024, 1024
_BLOCKS_AT_ONCE, _BLOCK_TOKENS = 16, 4096  # of the short conv's gradients, for each multiprocessor


def train(
    x: Tensor,
    weights: TokenWeights,
    network: FilterWeights,
    grid: str,
    causal: bool,
    dtype: torch.dtype,
) -> Tensor:
    """`WholeLayer.train`."""
    y: Tensor = _op(x, in_dtype(x, dtype), weights.listed(), network.listed(), grid, causal)[0]
    return y


def _is_narrow(x: Tensor, network: list[Tensor]) -> bool:
    """The gated form's norms need the exactness of the narrow kernels.

    The plain form does without them, since with them a filter gradient misses its limit at 4096².
    """
    return x.shape[-1] == narrow.CHANNELS and FilterWeights(*network).gated


def _prepared(x: Tensor, gated: bool, grid: str, causal: bool) -> tuple[Plan, LongConvolution]:
    return prepared(Settings(x.shape[1:-1], grid, causal, x.dtype, gated, x.device), *[True] * 3)


@torch.library.custom_op("seqsweep::hyena_training", mutates_args=())
def _op(
    origin: Tensor, x: Tensor, weights: list[Tensor], network: list[Tensor], grid: str, causal: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The result, and what the gradients need.

    `x` is in 16 bits. `origin` is what it was cast from. The narrow kernels read that, and it gets
    the gradient of `x` in its own dtype, which saves a pass to cast it.
    """
    filter_weights = FilterWeights(*network)
    own = TokenWeights.of(weights, filter_weights.gated)
    plan, convolution = _prepared(x, filter_weights.gated, grid, causal)
    u, h = plan.empty_planes(x), filters.generate(plan, filter_weights)
    shortcut = in_fp32(filter_weights.shortcut)
    if _is_narrow(x, network):
        steps = narrow.Narrow(plan, origin, own)
        steps.inner_gate(u)
        convolved = convolution.convolve(u, h, shortcut, keep=True)
        return steps.output(convolved, x.dtype), x.new_empty(0), u, convolved, h
    qkv = rows.to_rows(own.qkv, x)
    source = rows.inner_gate(plan, u, qkv, own)
    convolved = convolution.convolve(u, h, shortcut, keep=True)
    y = rows.to_tokens(own.out, rows.outer_gate(plan, convolved, source, own), x.shape)
    return y, qkv, u, convolved, h


@_op.register_fake
def _results(
    origin: Tensor, x: Tensor, weights: list[Tensor], network: list[Tensor], grid: str, causal: bool
) -> tuple[Tensor, ...]:
    batch, *extents, channels = x.shape
    taps = stored_taps(filter_taps(grid_radii(extents, grid), causal))
    shapes = [(batch, channels, *extents)] * 2 + [(1, channels, *taps)]
    pitch = rows.pitch_for(batch * math.prod(extents))
    qkv = x.new_empty(0 if _is_narrow(x, network) else (3 * channels, pitch))
    planes = (x.new_empty(shape, dtype=planes_dtype(x.dtype)) for shape in shapes)
    return x.new_empty(x.shape), qkv, *planes


@torch.library.custom_op("seqsweep::hyena_training_backward", mutates_args=())
def _backward(
    grad: Tensor,
    x: Tensor,
    weights: list[Tensor],
    network: list[Tensor],
    kept: list[Tensor],
    grid: str,
    causal: bool,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    """The gradient of `x` in `dtype`, and in fp32 those of `weights` and `network`, concatenated.

    An op's results may not share memory, and a copy of each small one would cost a launch.
    """
    filter_weights = FilterWeights(*network)
    own = TokenWeights.of(weights, filter_weights.gated)
    plan, convolution = _prepared(x, filter_weights.gated, grid, causal)
    source, u, convolved, h = kept
    if _is_narrow(x, network):
        qkv = rows.to_rows(own.qkv, x)
        mixed = narrow.Narrow(plan, source, own).short_conv(qkv, u)
    else:
        qkv, mixed = source, rows.short_conv(plan, source, own, u)

    # Each gate writes the gradients of q, k and v over their values.
    q, k, v = mixed.chunk(3)
    tokens, grad = x.flatten(0, -2), grad.contiguous().flatten(0, -2)
    output, of_conv = rows.to_rows(own.out.t(), grad), torch.empty_like(convolved)
    outer = rows.run_gate(plan, Gate.OUTER_GRADIENT, output, v, convolved, own.output_norm, of_conv)
    of_out = _summed_over_tokens(grad.t(), rows.filled(output, len(grad)).t())
    del output
    shortcut = in_fp32(filter_weights.shortcut)
    of_u, of_h, of_shortcut = convolution.gradients(of_conv, u, h, shortcut)
    del of_conv
    of_network = filters.gradients(plan, filter_weights, h, of_h)
    of_network.insert(8, of_shortcut)
    inner = rows.run_gate(plan, Gate.INNER_GRADIENT, q, k, of_u, own.norm_weight, of_u)
    del of_u, of_h
    of_rows, of_short_conv = _short_conv_gradients(plan, mixed, qkv, own.short_conv, u)
    del mixed, q, k, v, qkv

    of_rows = rows.filled(of_rows, len(tokens))
    of_x = _product(of_rows.t(), in_dtype(own.qkv, x.dtype), dtype).view(x.shape)
    found = (_summed_over_tokens(of_rows, tokens), of_short_conv, inner, outer, of_out, *of_network)
    return of_x, torch.cat([in_fp32(each).flatten() for each in found if each is not None])


@_backward.register_fake
def _empty_gradients(
    grad: Tensor, x: Tensor, weights: list[Tensor], network: list[Tensor], *rest: Any
) -> tuple[Tensor, Tensor]:
    *_, dtype = rest
    count = sum(weight.numel() for weight in (*weights, *network))
    return x.new_empty(x.shape, dtype=dtype), x.new_empty(count, dtype=torch.float32)


def _short_conv_gradients(
    plan: Plan, grad: Tensor, qkv: Tensor, weight: Tensor, like: Tensor
) -> tuple[Tensor, Tensor]:
    blocks = multiprocessors(grad.device) * _BLOCKS_AT_ONCE
    parts = min(math.ceil(blocks / len(qkv)), math.ceil(qkv.shape[1] / _BLOCK_TOKENS))
    of_qkv = torch.empty_like(qkv)
    of_weight = qkv.new_empty((parts, *weight.shape), dtype=torch.float32)
    plan.step_op("mix_neighbours_backward")(of_qkv, of_weight, grad, qkv, in_fp32(weight), like)
    return of_qkv, plan.summed(of_weight)


def _summed_over_tokens(left: Tensor, right: Tensor) -> Tensor:
    """The product of `[M, tokens]` and `[tokens, N]`, in fp32."""
    tokens, width = right.shape
    splits = math.gcd(tokens, _MOST_SPLITS)
    if len(left) * width >= _FEW_WEIGHTS or tokens < splits * _LEAST_SPLIT_TOKENS:
        return _product(left, right, torch.float32)
    parts = left.view(len(left), splits, -1).transpose(0, 1) @ right.view(splits, -1, width)
    return parts.sum(0, dtype=torch.float32)


def _product(left: Tensor, right: Tensor, dtype: torch.dtype) -> Tensor:
    """cuBLAS can write a product of 16-bit values in fp32, unless told to sum it in fp16."""
    sums_in_fp16 = (
        left.dtype == torch.float16 and torch.backends.cuda.matmul.allow_fp16_accumulation
    )
    if dtype == left.dtype or sums_in_fp16:
        return in_dtype(left @ right, dtype)
    return in_dtype(torch.mm(left, right, out_dtype=torch.float32), dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    origin, x, weights, network, *ctx.settings = inputs
    ctx.count, ctx.dtype = len(weights), (origin if origin.requires_grad else x).dtype
    source = origin if _is_narrow(x, network) else output[1]  # of q, k and v
    ctx.save_for_backward(x, *weights, *network, source, *output[2:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Any, ...]:
    x, *rest = ctx.saved_tensors
    weights, network, kept = rest[: ctx.count], rest[ctx.count : -4], rest[-4:]
    if grad is None:  # The loss does not use the result, yet autograd comes by, as under DDP.
        return None, None, [None] * len(weights), [None] * len(network), None, None
    of_origin = of_x = None
    if torch.is_grad_enabled():
        of_x, *found = differentiable_gradients(grad, x, weights, network, *ctx.settings)
    else:
        of_origin, joined = _backward(grad, x, weights, network, kept, *ctx.settings, ctx.dtype)
        trained = (*weights, *network)
        parts = joined.split([weight.numel() for weight in trained])
        # As views they would share a version, so a change of one in place would count for all.
        found = [part.view_as(weight).data for part, weight in zip(parts, trained, strict=True)]
    return of_origin, of_x, found[: ctx.count], found[ctx.count :], None, None


_op.register_autograd(_gradients, setup_context=_save)
