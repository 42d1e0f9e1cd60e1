"""Empties the device's last-level cache, for `measure.cache: cold`."""

from pathlib import Path

import torch

from sweep.worker.measuring.clock import Action

# For a host that does not tell.
ASSUMED_CPU_CACHE = 64 * 2**20


def cache_flusher(device: torch.device) -> Action:
    """Reads twice the cache's size. Writing would leave dirty lines for the timed call to evict."""
    return torch.ones(2 * _cache_bytes(device) // 4, device=device).sum


def _cache_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).L2_cache_size)
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    kibibytes = [int(size.read_text().strip().removesuffix("K")) for size in sizes]
    return 1024 * max(kibibytes, default=0) or ASSUMED_CPU_CACHE
