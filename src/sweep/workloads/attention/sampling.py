"""Chooses the windows to check where a full reference would take too long."""

import random

import torch
from torch import Tensor

from sweep.workloads.bench import WINDOW

EDGES = 5
RANDOM_WINDOWS = 4


def sampled_positions(y: Tensor) -> Tensor | None:
    """Ascending positions along T of `y` [B, T, C], in whole windows; None if T is short anyway.

    They are the first and the last window, those on both sides of tile edges (powers of two, from
    the smallest tile to the largest), random ones, and those of the greatest and the least token.
    So a NaN, a wild value or a zeroed token is found wherever it lies.
    """
    length = y.shape[1]
    count = length // WINDOW
    if count <= 2 * (EDGES + RANDOM_WINDOWS):
        return None
    top = (count - 1).bit_length() - 1
    edges = {2 ** round(1 + (top - 1) * step / (EDGES - 1)) for step in range(EDGES)}
    sizes = torch.linalg.vector_norm(y, dim=-1)
    extremes = (int(sizes.argmax()) % length, int(sizes.argmin()) % length)
    windows = {
        0,
        *edges,
        *(edge - 1 for edge in edges),
        *random.Random(length).sample(range(count), RANDOM_WINDOWS),
        *(position // WINDOW for position in extremes),
    }
    last = length - WINDOW
    starts = {min(window * WINDOW, last) for window in windows} | {last}
    positions = {start + offset for start in starts for offset in range(WINDOW)}
    return torch.tensor(sorted(positions), device=y.device)
