"""Captures calls in a CUDA graph, and leaves the process sound where that fails."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import torch

from sweep.worker.measuring.clock import Action

# On each stream. An H200 has needed up to 20.
SETTLING_LAUNCHES = 500


def capture(actions: Sequence[Action], stream: torch.cuda.Stream) -> torch.cuda.CUDAGraph:
    """Raises whatever the actions raise under capture."""
    torch.cuda.synchronize()
    torch.cuda.empty_cache()  # The graph allocates from a pool of its own.
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    with torch.cuda.stream(stream), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        graph.capture_begin(pool)
        try:
            with _waits_refused():
                for action in actions:
                    action()
        except BaseException:
            with suppress(RuntimeError):  # The first error names the cause.
                _end(graph, pool)
            raise
        _end(graph, pool)
    return graph


def settle_gaps(stream: torch.cuda.Stream) -> None:
    """Gives every point the same gaps between a graph's kernels, wherever it comes in a run.

    Once a process has launched on two streams, each gap is up to 0.4 µs longer, until another
    process has had the card. A capture launches on its stream, so the shorter gaps never last.
    """
    counter = torch.zeros(1, device=stream.device)
    for each in (torch.cuda.current_stream(stream.device), stream):
        with torch.cuda.stream(each):
            for _ in range(SETTLING_LAUNCHES):
                counter.add_(1)
        each.synchronize()


@contextmanager
def _waits_refused() -> Iterator[None]:
    """torch then raises before a wait for the device can invalidate the capture."""
    mode = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)


def _end(graph: torch.cuda.CUDAGraph, pool: tuple[int, int]) -> None:
    try:
        graph.capture_end()
    except RuntimeError:
        # After an invalidated capture, torch's allocator and its generator believe that it goes
        # on: no memory could be released, and no random number drawn.
        index = torch.cuda.current_device()
        with suppress(RuntimeError):
            torch._C._cuda_endAllocateToPool(index, pool)
            torch._C._cuda_releasePool(index, pool)
        empty = torch.cuda.CUDAGraph()
        empty.capture_begin()
        empty.capture_end()
        raise
