"""causal_conv1d's backend `torch`."""

import torch
import torch.nn.functional as F
from torch import Tensor

# torch's depthwise kernels on a GPU have 32-bit offsets, and it splits only a batch.
_MOST_ELEMENTS = 2**31 - 1


def causal_conv1d_torch(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A depthwise conv1d on a padded copy."""
    batch, channels, length = x.shape
    reach = weight.shape[1] - 1
    padded, taps = F.pad(x, (reach, 0)), weight.unsqueeze(1)
    if padded.numel() <= _MOST_ELEMENTS:
        return F.conv1d(padded, taps, bias, groups=channels)
    step = max(1, _MOST_ELEMENTS // (batch * channels) - reach)
    pieces = [padded[..., start : start + step + reach] for start in range(0, length, step)]
    return torch.cat([F.conv1d(p.contiguous(), taps, bias, groups=channels) for p in pieces], dim=2)
