"""Measures what the attention layer adds to its core.

    python benchmarks/attention_overhead.py [--backends sdpa fa4] [--extents 256 256]

The calls take turns, so a card that slows as it warms up slows them all alike. It exits 1 if the
layer adds more than 5%.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from unittest.mock import patch

import torch

from sweep.backends import FAMILIES, BackendError
from sweep.backends.shared.decode import ONLY_DECODES
from sweep.layers import Attention
from sweep.ops.dispatch.selection import implementation

MOST_OVERHEAD = 0.05
ROUNDS = 25


def median_ms(calls: Sequence[Callable[[], object]]) -> list[float]:
    """Nothing waits for the device between the calls, so Python's time stays hidden."""
    for call in calls:
        call()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(ROUNDS * len(calls) + 1)]
    events[0].record()
    for index, event in enumerate(events[1:]):
        calls[index % len(calls)]()
        event.record()
    torch.cuda.synchronize()
    times = [start.elapsed_time(end) for start, end in pairwise(events)]
    return [statistics.median(times[index :: len(calls)]) for index in range(len(calls))]


def measure(layer: Attention, x: torch.Tensor) -> list[float]:
    """The times of the core and of the whole layer."""
    # The core gets the layer's own operands: a card's clock depends on their values.
    core, operands = implementation("attention", layer.backend), []

    def note_operands(*given: object) -> object:
        operands.extend(given)
        return core(*given)

    with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
        with patch("sweep.layers.attention.implementation", return_value=note_operands):
            layer(x)
        return median_ms([lambda: core(*operands), lambda: layer(x)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    names = [one.name for one in FAMILIES["attention"].backends if ONLY_DECODES not in one.limits]
    parser.add_argument("--backends", nargs="+", choices=names, default=names)
    parser.add_argument("--extents", nargs="+", type=int, default=[65536])
    parser.add_argument("--hidden-dim", type=int, default=512)
    parser.add_argument("--num-heads", type=int, default=4)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a GPU")

    x = torch.randn(1, *options.extents, options.hidden_dim, device="cuda")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, input {list(x.shape)}")
    print("backend  core ms  layer ms    adds")
    overheads = []
    for backend in options.backends:
        layer = Attention(x.shape[-1], x.ndim - 2, options.num_heads, backend=backend).cuda()
        try:
            core, whole = measure(layer, x)
        except BackendError as error:
            print(f"{backend:7}  {error}")
            continue
        overheads.append(whole / core - 1)
        print(f"{backend:7}{core:9.3f}{whole:10.3f}{overheads[-1]:8.1%}")
    return 0 if overheads and max(overheads) <= MOST_OVERHEAD else 1


if __name__ == "__main__":
    sys.exit(main())
