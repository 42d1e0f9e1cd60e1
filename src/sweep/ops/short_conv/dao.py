"""causal_conv1d's backend `causal_conv1d`: Dao-AILab's kernels."""

import torch
from torch import Tensor

from sweep.ops.dispatch.operands import aligned

# Dao-AILab's kernel for channels last has a block for each 64 tokens, along its grid's y.
_MOST_DAO_TOKENS = 65_535 * 64


def causal_conv1d_dao(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    from causal_conv1d import causal_conv1d_fn

    _, channels, length = x.shape
    if not (x.mT.is_contiguous() and channels % 8 == 0 and length <= _MOST_DAO_TOKENS):
        x = x.contiguous()
    # Its kernels read 16 bytes at a time, and do not look at the address.
    y: Tensor = causal_conv1d_fn(x if torch.compiler.is_compiling() else aligned(x), weight, bias)
    return y
