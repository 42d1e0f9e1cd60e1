"""Registers a pair of kernels as a custom op with gradients."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sweep.ops.dispatch.selection import needs_gradients

Function = Callable[..., Any]


def differentiable(
    name: str,
    forward: Function,
    backward: Function,
    *,
    fakes: tuple[Function, Function],
    save: Function,
    gradients: Function,
) -> Callable[..., Tensor]:
    """Registers `seqsweep::NAME` and `NAME_backward`, and returns the way to call the first.

    An eager call on ordinary tensors skips the dispatcher, which takes longer than a small kernel.
    `save(ctx, inputs, output=None)` keeps what `gradients(backward, ctx, grad)` needs.
    """
    forward_op = torch.library.custom_op(f"seqsweep::{name}", forward, mutates_args=())
    backward_op = torch.library.custom_op(f"seqsweep::{name}_backward", backward, mutates_args=())
    forward_op.register_fake(fakes[0])
    backward_op.register_fake(fakes[1])
    forward_op.register_autograd(functools.partial(gradients, backward_op), setup_context=save)

    class Eager(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            save(ctx, inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx: Any, *grads: Tensor) -> Any:
            return gradients(backward, ctx, *grads)

    def call(*inputs: Any) -> Tensor:
        if torch.compiler.is_compiling() or type(inputs[0]) is not Tensor:
            y: Tensor = forward_op(*inputs)
        elif needs_gradients(each for each in inputs if isinstance(each, Tensor)):
            y = Eager.apply(*inputs)
        else:
            y = forward(*inputs)
        return y

    return call
