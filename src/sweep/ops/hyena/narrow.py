"""The steps around the long convolution at hidden size 8, where they include the projections.

At that size this is cheaper than separate matrix products. It is also more exact, which a norm over
so few channels needs: a long input has some token whose channels are all nearly zero.
"""

import torch
from torch import Tensor

from sweep.ops.dispatch.operands import aligned, in_fp32
from sweep.ops.hyena.plans import Plan
from sweep.ops.hyena.pytorch import RMS_EPS, TokenWeights
from sweep.ops.hyena.rows import norm_operands

CHANNELS = 8


class Narrow:
    def __init__(self, plan: Plan, x: Tensor, weights: TokenWeights) -> None:
        self._plan, self._weights = plan, weights
        self._inputs = (aligned(in_fp32(x)), in_fp32(weights.qkv), in_fp32(weights.short_conv))

    def inner_gate(self, u: Tensor) -> None:
        """Writes the long convolution's input."""
        self._plan.forward_op("narrow_gate")(u, *self._inputs, *norm_operands(self._weights))

    def short_conv(self, qkv: Tensor, like: Tensor) -> Tensor:
        """`rows.short_conv`, whose operands give only the shapes."""
        mixed = torch.empty_like(qkv)
        self._plan.forward_op("narrow_rows")(mixed, like, *self._inputs)
        return mixed

    def output(self, convolved: Tensor, dtype: torch.dtype) -> Tensor:
        y = convolved.new_empty(self._inputs[0].shape, dtype=dtype)
        out, norm = in_fp32(self._weights.out), self._weights.output_norm
        norm = None if norm is None else in_fp32(norm)
        self._plan.forward_op("narrow_output")(y, convolved, *self._inputs, out, norm, RMS_EPS)
        return y
