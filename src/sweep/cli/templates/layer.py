"""A layer to start from. Put your own mixer in its place."""

import torch
from torch import nn


class Mixer(nn.Module):
    """A gated causal convolution: each token sees itself and the `taps - 1` before it."""

    def __init__(self, width: int, taps: int) -> None:
        super().__init__()
        self.project_in = nn.Linear(width, 2 * width)
        self.conv = nn.Conv1d(width, width, taps, padding=taps - 1, groups=width)
        self.project_out = nn.Linear(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """`x` and the result are [batch, tokens, width]."""
        value, gate = self.project_in(x).chunk(2, dim=-1)
        mixed = self.conv(value.mT).mT[:, : x.shape[1]]
        y: torch.Tensor = self.project_out(mixed * gate.sigmoid())
        return y
