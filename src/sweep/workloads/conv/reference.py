"""The convolution from its definition: one matrix product for each tap."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.workloads.shared.pieces import piece_elements

MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def decode(operand: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    """The numbers that fp8 values, or NVFP4's packed codes and scales, stand for."""
    if len(operand) == 1:
        return operand[0].to(dtype)
    packed, scales = operand
    table = packed.new_tensor([*MAGNITUDES, *(-size for size in MAGNITUDES)], dtype=dtype)
    codes = torch.stack([packed % 16, packed // 16], -1).flatten(-2)
    return table[codes.int()] * scales.to(dtype).repeat_interleave(16, -1)


def sums(
    x: Tensor, w: Tensor, stride: Sequence[int], padding: Sequence[int], dilation: Sequence[int]
) -> Iterator[Tensor]:
    """For `x` of [N, *R, Ci] and `w` of [Co, *taps, Ci]: [N, *R', Co] in pieces along axis 1."""
    padded = F.pad(x, [0, 0, *(zeros for zeros in reversed(padding) for _ in range(2))])
    taps = w.shape[1:-1]
    # Along each axis, the inputs that each tap meets.
    met = [
        [range(tap * gap, size - (count - 1 - tap) * gap, step) for tap in range(count)]
        for size, count, step, gap in zip(padded.shape[1:-1], taps, stride, dilation, strict=True)
    ]
    first, *others = (len(axis[0]) for axis in met)
    layer = len(x) * math.prod(others) * max(w.shape[0], w.shape[-1])
    length = max(piece_elements(x.device) // layer, 1)
    for start in range(0, first, length):
        total = x.new_zeros(len(x), min(length, first - start), *others, len(w))
        for number, tap in enumerate(product(*map(range, taps))):
            along, *across = (axis[index] for axis, index in zip(met, tap, strict=True))
            window = [slice(r.start, r.stop, r.step) for r in (along[start:][:length], *across)]
            total += padded[(slice(None), *window)] @ w.flatten(1, -2)[:, number].T
        yield total
