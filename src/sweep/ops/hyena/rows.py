"""The steps of the layer around cuBLAS, which takes and gives a row of tokens for each channel."""

import enum
import math

import torch
from torch import Tensor

from sweep.core.units import rounded_up
from sweep.ops.dispatch.operands import in_dtype, in_fp32
from sweep.ops.hyena.plans import Plan
from sweep.ops.hyena.pytorch import NORM_EPS, RMS_EPS, TokenWeights

_PITCH_MULTIPLE = 64  # cuBLAS's fastest kernels need aligned rows
_WARP = 32
# A norm needs its values twice. With up to this many of each operand to a block, most of them are
# still on the chip by then. But fewer tokens than fill a cache line are slow to read and write.
_BLOCK_VALUES, _LEAST_BLOCK_TOKENS = 1 << 15, 64


class Gate(enum.IntEnum):
    """csrc/hyena/steps/formulas.cuh says what each reads and writes."""

    INNER = 0
    OUTER = 1
    INNER_GRADIENT = 2
    OUTER_GRADIENT = 3


def pitch_for(tokens: int) -> int:
    return rounded_up(tokens, _PITCH_MULTIPLE)


def to_rows(weight: Tensor, x: Tensor) -> Tensor:
    """`weight` times each token of `[B, *R, C]`."""
    tokens = x.reshape(-1, x.shape[-1])
    rows = x.new_empty((weight.shape[0], pitch_for(tokens.shape[0])))
    torch.mm(in_dtype(weight, x.dtype), tokens.t(), out=filled(rows, tokens.shape[0]))
    return rows


def to_tokens(weight: Tensor, rows: Tensor, shape: torch.Size) -> Tensor:
    """`weight` times each token in `rows`, as a tensor of this shape."""
    y = rows.new_empty(shape)
    tokens = y.view(-1, shape[-1])
    torch.mm(filled(rows, tokens.shape[0]).t(), in_dtype(weight, rows.dtype).t(), out=tokens)
    return y


def filled(rows: Tensor, tokens: int) -> Tensor:
    return rows if rows.shape[1] == tokens else rows[:, :tokens]


def norm_operands(weights: TokenWeights) -> tuple[Tensor, Tensor | None, float]:
    """What the kernels of the inner gate take."""
    if weights.norm_bias is None:
        return in_fp32(weights.norm_weight), None, RMS_EPS
    return in_fp32(weights.norm_weight), in_fp32(weights.norm_bias), NORM_EPS


def short_conv(plan: Plan, qkv: Tensor, weights: TokenWeights, like: Tensor) -> Tensor:
    """The rows of q, k and v. `like` is any planes."""
    mixed = torch.empty_like(qkv)
    plan.step_op("mix_neighbours")(mixed, qkv, in_fp32(weights.short_conv), like)
    return mixed


def run_gate(
    plan: Plan, gate: Gate, a: Tensor, b: Tensor, planes: Tensor, norm: Tensor | None, out: Tensor
) -> Tensor | None:
    """Backwards it returns the gradients of any norm's weight and bias, one above the other."""
    gated, parts = plan.settings.gated, None
    lanes = _WARP if norm is None else _lanes(len(norm), plan.together)
    if norm is not None and gate >= Gate.INNER_GRADIENT:
        blocks = math.ceil(planes.numel() // len(norm) / (lanes * plan.together))
        parts = planes.new_empty((blocks, 1 if gated else 2, len(norm)), dtype=torch.float32)
    weight = None if norm is None else in_fp32(norm)
    eps = RMS_EPS if gated else NORM_EPS
    plan.step_op("gate")(a, b, out, parts, planes, weight, eps, gate, lanes)
    return None if parts is None else plan.summed(parts)


def _lanes(channels: int, together: int) -> int:
    """The threads that a gate's block has for each channel."""
    power_of_two = 1 << (channels - 1).bit_length()
    tokens = max(_LEAST_BLOCK_TOKENS, _BLOCK_VALUES // power_of_two)
    return min(_WARP, tokens // together)


def inner_gate(plan: Plan, u: Tensor, qkv: Tensor, weights: TokenWeights) -> Tensor:
    """Writes the long convolution's input, and returns what `outer_gate` makes v of."""
    if not plan.settings.gated:
        plan.forward_op("wide_gate")(u, qkv, in_fp32(weights.short_conv), *norm_operands(weights))
        return qkv
    mixed = short_conv(plan, qkv, weights, u)
    q, k, _ = mixed.chunk(3)
    run_gate(plan, Gate.INNER, q, k, u, weights.norm_weight, u)
    return mixed


def outer_gate(plan: Plan, convolved: Tensor, source: Tensor, weights: TokenWeights) -> Tensor:
    """The rows that the last projection takes."""
    if not plan.settings.gated:
        gated = source.new_empty((convolved.shape[1], source.shape[1]))
        plan.forward_op("wide_output")(gated, convolved, source, in_fp32(weights.short_conv))
        return gated
    gated, _, v = source.chunk(3)
    run_gate(plan, Gate.OUTER, gated, v, convolved, weights.output_norm, convolved)
    return gated
