"""What a backend of Mamba takes.

Each is a function `(x, blocks, dtype)` of `[B, L, C]`. The first block reads the tokens forwards,
and a second, if there is one, backwards. Their outputs are added. Products run in `dtype`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

Block = TypeVar("Block")


class Weights(NamedTuple):
    """A block's parameters."""

    in_proj: Tensor
    conv: Tensor  # [channels, taps]
    conv_bias: Tensor
    step_bias: Tensor
    log_rate: Tensor  # A_log
    skip: Tensor
    norm: Tensor
    out_proj: Tensor
    norm_eps: float

    @property
    def state_size(self) -> int:
        return (len(self.conv) - len(self.norm)) // 2

    def rate(self, dtype: torch.dtype) -> Tensor:
        """The logarithm of each head's decay in a step of 1."""
        return -self.log_rate.to(dtype).exp()


def each_way(scan: Callable[[Tensor, Block], Tensor], x: Tensor, blocks: Sequence[Block]) -> Tensor:
    """The layer, from a function that scans from the first token to the last."""
    y = scan(x, blocks[0])
    return y if len(blocks) == 1 else y + scan(x.flip(1), blocks[1]).flip(1)
