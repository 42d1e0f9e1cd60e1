"""The matrix product, in a wider dtype."""

from collections.abc import Iterator

import torch
from torch import Tensor

from sweep.workloads.shared.pieces import piece_elements


def product_rows(a: Tensor, b: Tensor) -> Iterator[Tensor]:
    """`a @ b` in consecutive pieces of its rows."""
    # fp32 is exact beside 16 bits and much quicker on a CPU. On a GPU it could be TF32.
    wide = b.to(torch.float64 if b.is_cuda else torch.float32)
    for rows in a.split(max(piece_elements(a.device) // max(b.shape), 1)):
        yield rows.to(wide.dtype) @ wide
