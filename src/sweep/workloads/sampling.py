"""Chooses the windows to check where a full reference is too dear."""

import random

from sweep.workloads.bench import WINDOW

EDGES = 5
RANDOM_WINDOWS = 4


def sampled_positions(length: int) -> list[int]:
    """Whole windows: the first, the last, those on both sides of tile edges, and random ones.

    The edges are powers of two, spread from the smallest tile to the largest that the length holds.
    """
    count = length // WINDOW
    if count <= 2 + 2 * EDGES + RANDOM_WINDOWS:
        return list(range(length))
    top = (count - 1).bit_length() - 1
    edges = {2 ** round(1 + (top - 1) * step / (EDGES - 1)) for step in range(EDGES)}
    windows = {0, *edges, *(edge - 1 for edge in edges)}
    windows.update(random.Random(length).sample(range(count), RANDOM_WINDOWS))
    last = length - WINDOW
    starts = [window * WINDOW for window in sorted(windows) if (window + 1) * WINDOW <= last]
    return [start + offset for start in (*starts, last) for offset in range(WINDOW)]
