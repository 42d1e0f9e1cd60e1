"""causal_conv1d's backend `native`: `torch.ops.seqsweep.causal_conv1d`, on csrc/short_conv."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.ops.dispatch.gradients import differentiable
from sweep.ops.loading import loader

_LIBRARY = "short_conv"

_Gradients = tuple[Tensor, Tensor, Tensor]  # of x, the weight and the bias


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = x.new_empty(x.shape)
    loader.op(_LIBRARY, "causal_conv1d_into")(
        y, _in_rows(x), weight.contiguous(), None if bias is None else bias.contiguous()
    )
    return y


def _backward(grad: Tensor, x: Tensor, weight: Tensor) -> _Gradients:
    gradients = _empty_gradients(grad, x, weight)
    scratch = x.new_empty(loader.op(_LIBRARY, "causal_conv1d_scratch_size")(x), dtype=torch.float32)
    loader.op(_LIBRARY, "causal_conv1d_gradients_into")(
        *gradients, scratch, _in_rows(grad), _in_rows(x), weight.contiguous()
    )
    return gradients


def _backward_torch(grad: Tensor, x: Tensor, weight: Tensor) -> _Gradients:
    width = weight.shape[1]
    later = F.pad(grad, (0, width - 1)).unfold(2, width, 1)
    earlier = F.pad(x, (width - 1, 0)).unfold(2, width, 1)
    grad_x = (later * weight.flip(1)[:, None]).sum(-1)
    return grad_x, (earlier * grad[..., None]).sum((0, 2)), grad.sum((0, 2))


def _in_rows(x: Tensor) -> Tensor:
    return x if x.stride(2) == 1 else x.contiguous()


def _empty_gradients(grad: Tensor, x: Tensor, weight: Tensor) -> _Gradients:
    return x.new_empty(x.shape), x.new_empty(weight.shape), x.new_empty(weight.shape[0])


def _save(ctx: Any, inputs: Sequence[Tensor | None], output: Tensor | None = None) -> None:
    ctx.save_for_backward(*inputs[:2])


def _gradients(
    backward: Callable[..., _Gradients], ctx: Any, grad: Tensor
) -> tuple[Tensor | None, ...]:
    # Gradients that are to be differentiated in turn need plain PyTorch.
    found = (_backward_torch if torch.is_grad_enabled() else backward)(grad, *ctx.saved_tensors)
    return tuple(
        g if wanted else None for g, wanted in zip(found, ctx.needs_input_grad, strict=True)
    )


# It takes x, the weight and the bias or None, all of one dtype.
causal_conv1d_native = differentiable(
    "causal_conv1d",
    _forward,
    _backward,
    fakes=(lambda x, weight, bias: x.new_empty(x.shape), _empty_gradients),
    save=_save,
    gradients=_gradients,
)
