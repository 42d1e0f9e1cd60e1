"""causal_conv1d's backend `native`: `torch.ops.seqsweep.causal_conv1d`, on csrc/causal_conv1d."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sweep.ops import loader
from sweep.ops.selection import needs_gradients

_LIBRARY = "causal_conv1d"


def causal_conv1d_native(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The op, for operands of one dtype. Where nothing watches a call, it skips the dispatcher."""
    if (
        torch.compiler.is_compiling()
        or type(x) is not Tensor
        or needs_gradients((x, weight) if bias is None else (x, weight, bias))
    ):
        y: Tensor = _forward_op(x, weight, bias)
        return y
    return _forward(x, weight, bias)


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = x.new_empty(x.shape)
    loader.op(_LIBRARY, "causal_conv1d_into")(
        y, _in_rows(x), weight.contiguous(), None if bias is None else bias.contiguous()
    )
    return y


def _backward(grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    gradients = _empty_gradients(grad, x, weight)
    scratch = x.new_empty(loader.op(_LIBRARY, "causal_conv1d_scratch_size")(x), dtype=torch.float32)
    loader.op(_LIBRARY, "causal_conv1d_gradients_into")(
        *gradients, scratch, _in_rows(grad), _in_rows(x), weight.contiguous()
    )
    return gradients


def _in_rows(x: Tensor) -> Tensor:
    return x if x.stride(2) == 1 else x.contiguous()


def _empty_gradients(grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty(weight.shape), x.new_empty(weight.shape[0])


def _save(ctx: Any, inputs: Sequence[Tensor | None], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    found = _backward_op(grad, *ctx.saved_tensors)
    return tuple(
        g if wanted else None for g, wanted in zip(found, ctx.needs_input_grad, strict=True)
    )


_forward_op = torch.library.custom_op("seqsweep::causal_conv1d", _forward, mutates_args=())
_backward_op = torch.library.custom_op(
    "seqsweep::causal_conv1d_backward", _backward, mutates_args=()
)
_forward_op.register_fake(lambda x, weight, bias: x.new_empty(x.shape))
_backward_op.register_fake(_empty_gradients)
_forward_op.register_autograd(_gradients, setup_context=_save)
