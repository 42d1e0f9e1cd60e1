"""The short causal convolution and its gradients in float64, as sums of shifted rows.

Long results come as consecutive pieces `[B, C, T]` of the tokens.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.workloads.shared.pieces import piece_elements


def output(x: Tensor, weight: Tensor, bias: Tensor) -> Iterator[Tensor]:
    width = weight.shape[1]
    for start, stop in _spans(x):
        y = bias.double()[:, None]
        for tap in range(width):
            y = y + weight[:, tap, None].double() * _shifted(x, start, stop, tap - (width - 1))
        yield y


def input_gradient(grad: Tensor, weight: Tensor) -> Iterator[Tensor]:
    width = weight.shape[1]
    for start, stop in _spans(grad):
        total = grad.new_zeros((), dtype=torch.float64)
        for tap in range(width):
            total = total + weight[:, tap, None].double() * _shifted(
                grad, start, stop, width - 1 - tap
            )
        yield total


def parameter_gradients(grad: Tensor, x: Tensor, width: int) -> Tensor:
    """`[C, W + 1]`: the weight's gradient, and then the bias's."""
    total = x.new_zeros((x.shape[1], width + 1), dtype=torch.float64)
    for start, stop in _spans(x):
        piece = grad[..., start:stop].double()
        for tap in range(width):
            total[:, tap] += (piece * _shifted(x, start, stop, tap - (width - 1))).sum((0, 2))
        total[:, width] += piece.sum((0, 2))
    return total


def _spans(x: Tensor) -> Iterator[tuple[int, int]]:
    batch, channels, length = x.shape
    step = max(1, piece_elements(x.device) // (batch * channels))
    return ((start, min(start + step, length)) for start in range(0, length, step))


def _shifted(x: Tensor, start: int, stop: int, shift: int) -> Tensor:
    """`x[..., t + shift]` for t from `start` to `stop`, and zeros outside the row."""
    inside = x[..., max(start + shift, 0) : max(stop + shift, 0)].double()
    missing = stop - start - inside.shape[2]
    return F.pad(inside, (missing, 0) if shift < 0 else (0, missing))
