"""What a backend of Mamba takes.

Each is a function `(x, blocks, dtype)` of `[B, L, C]`. The first block reads the tokens forwards,
and a second, if there is one, backwards. Their outputs are added. Products run in `dtype`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

Block = TypeVar("Block")


class Heads(NamedTuple):
    """The parameters that a block has one of for each head."""

    step_bias: Tensor
    log_rate: Tensor  # A_log
    skip: Tensor

    def rate(self, dtype: torch.dtype) -> Tensor:
        """The logarithm of each head's decay in a step of 1."""
        return -self.log_rate.to(dtype).exp()


class Weights(NamedTuple):
    """A block's parameters."""

    in_proj: Tensor
    conv: Tensor  # [channels, taps]
    conv_bias: Tensor
    step_bias: Tensor
    log_rate: Tensor
    skip: Tensor
    norm: Tensor
    out_proj: Tensor
    norm_eps: float

    @property
    def state_size(self) -> int:
        return (self.conv.shape[0] - self.norm.shape[0]) // 2

    @property
    def heads(self) -> Heads:
        return Heads(self.step_bias, self.log_rate, self.skip)


def each_way(scan: Callable[[Tensor, Block], Tensor], x: Tensor, blocks: Sequence[Block]) -> Tensor:
    """The layer, from a function that scans from the first token to the last."""
    y = scan(x, blocks[0])
    return y if len(blocks) == 1 else y + scan(x.flip(1), blocks[1]).flip(1)
