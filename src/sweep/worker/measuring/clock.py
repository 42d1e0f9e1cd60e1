"""Times work on a device."""

import time
from collections.abc import Callable

import torch

Action = Callable[[], object]

RESOLUTION_MS = 5e-4


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def elapsed_ms(action: Action, count: int, device: torch.device) -> float:
    """The time from an idle device to the end of `count` actions, with no wait between them."""
    if device.type != "cuda":
        return _host_ms(action, count)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    stream = torch.cuda.current_stream(device)
    end.record(stream)  # An event is created when it is first recorded.
    torch.cuda.synchronize(device)
    start.record(stream)
    issuing_ms = _host_ms(action, count)
    end.record(stream)
    torch.cuda.synchronize(device)
    # While another process has the card, `start` waits in the queue and the host runs ahead of it.
    return max(float(start.elapsed_time(end)), issuing_ms)


def _host_ms(action: Action, count: int) -> float:
    began = time.perf_counter()
    for _ in range(count):
        action()
    return 1e3 * (time.perf_counter() - began)
