"""How references keep their memory small, whatever the length."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from sweep.ops.dispatch.availability import is_rehearsing

Result = TypeVar("Result")


def piece_elements(device: torch.device) -> int:
    """The size of a piece's largest tensor: it hides a GPU's launches, or fits a CPU's cache."""
    if is_rehearsing():
        return 2**62  # Without values, only the number of pieces takes time.
    return 2**25 if device.type == "cuda" else 2**20


def transient(step: Callable[..., Result], *arguments: Any) -> Result:
    """Call `step`. What it allocates on the way is not kept for gradients, but computed again."""
    if not torch.is_grad_enabled():
        return step(*arguments)
    result: Result = checkpoint(step, *arguments, use_reentrant=False, preserve_rng_state=False)
    return result


def beside(result: Tensor, pieces: Iterable[Tensor], dim: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Each consecutive piece of a reference along `dim`, after the part of `result` it covers."""
    start = 0
    for piece in pieces:
        yield result.narrow(dim, start, piece.shape[dim]), piece
        start += piece.shape[dim]
    if start != result.shape[dim]:
        raise RuntimeError(f"the reference covers {start} of the result's {result.shape[dim]}")
