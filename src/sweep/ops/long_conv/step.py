"""One output of a causal convolution, in plain PyTorch, from a ring of the latest inputs."""

import torch
from torch import Tensor

# The values of a piece's temporaries: they hide a GPU's launches, or fit a CPU's cache.
_PIECE_ON_GPU, _PIECE_ON_CPU = 1 << 25, 1 << 19


def write(history: Tensor, length: int, tokens: Tensor) -> None:
    """Token t has the slot `t % K` of `[B, K, C]`. These `[B, L, C]` follow the first `length`."""
    slots, count = history.shape[1], tokens.shape[1]
    kept = min(count, slots)
    first = (length + count - kept) % slots
    run = min(kept, slots - first)
    history.narrow(1, first, run).copy_(tokens.narrow(1, count - kept, run))
    if run < kept:
        history.narrow(1, 0, kept - run).copy_(tokens.narrow(1, count - kept + run, kept - run))


def last_output(history: Tensor, taps: Tensor, length: int) -> Tensor:
    """`[B, C]` in at least fp32, at the last of `length` tokens, for the filter `[K, C]`."""
    batch, slots, channels = history.shape
    filled, wide = min(length, slots), torch.promote_types(history.dtype, torch.float32)
    piece = max(1, (_PIECE_ON_GPU if history.is_cuda else _PIECE_ON_CPU) // (batch * channels))

    def summed(start: int, stop: int) -> Tensor:
        lags = (length - 1 - torch.arange(start, stop, device=taps.device)) % slots
        return (history[:, start:stop] * taps.index_select(0, lags).to(wide)).sum(1)

    if torch.compiler.is_compiling():  # The compiler needs no temporaries.
        return summed(0, filled)
    total = summed(0, min(piece, filled))
    for start in range(piece, filled, piece):
        total += summed(start, min(start + piece, filled))
    return total
