"""What the layer hands down to its modules with their input."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.backends.hyena import CONTEXT_PIECE_ELEMENTS
from sweep.layers.hyena.wide import widened
from sweep.ops.hyena.pytorch import long_conv
from sweep.ops.long_conv import step as ring

LastOutput = Callable[[Tensor, Tensor, int], Tensor]


class Call(NamedTuple):
    """What the layer has settled for one input."""

    radii: tuple[int, ...]  # the filter's taps on either side of its centre
    circular: tuple[bool, ...]
    causal: bool
    dtype: torch.dtype  # of the projections
    backend: str
    short_conv_backend: str
    cache_filter: bool = False
    carry: "Carry | None" = None


class Carry:
    """In decoding, the parts of a `HyenaState`, which the modules fill in and move on.

    It is no dataclass, since FSDP would hand a copy of one down.
    """

    history: Tensor
    taps: Tensor
    recent: Tensor

    def __init__(self, last_output: LastOutput) -> None:
        self.last_output = last_output
        self.length = 0

    def after_recent(self, qkv: Tensor, reach: int) -> Tensor:
        """`[B, L, 3C]` behind the tokens that the short conv reaches back to."""
        if self.length:
            window = torch.cat([self.recent.to(qkv.dtype), qkv], dim=1)
        else:
            window = F.pad(qkv, (0, 0, reach, 0))
        self.recent = window[:, qkv.shape[1] :].clone()
        return window

    def start(self, taps: Tensor, batch: int) -> None:
        self.taps, self.history = taps, taps.new_zeros((batch, *taps.shape))

    def append(self, u: Tensor) -> None:
        """The long convolution's next inputs, `[B, C, L]`."""
        ring.write(self.history, self.length, u.mT)
        self.length += u.shape[2]

    def convolve_context(self, u: Tensor, out: Tensor, call: Call) -> Tensor:
        """For all tokens so far, a few channels at a time. `out` may be `u`."""
        for group in pieces(u.shape[1], u[:, 0].numel()):
            h = widened(self.taps[None, : u.shape[2], group].mT)
            out[:, group] = long_conv(call.backend, widened(u[:, group]), h, None, True, call.dtype)
        return out


def pieces(count: int, elements_of_each: int) -> Iterator[slice]:
    """Of so many tokens or channels, such that a piece's temporaries are small."""
    size = max(1, CONTEXT_PIECE_ELEMENTS // elements_of_each)
    return (slice(start, start + size) for start in range(0, count, size))
