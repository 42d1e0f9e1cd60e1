"""The device that points are planned for and measured on."""

import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

GIB = 2**30


@dataclass(frozen=True)
class Device:
    kind: Literal["cpu", "cuda"]
    name: str
    memory_gb: float
    capability: tuple[int, int] | None = None


@dataclass(frozen=True)
class Card:
    """A device that `cluster.device` can name, with its nominal rates. Only estimates use them."""

    device: Device
    tflops: float  # dense bf16
    gbps: float


CARDS = {
    "gb200": Card(Device("cuda", "NVIDIA GB200", 184, (10, 0)), 2500, 8000),
    "b200": Card(Device("cuda", "NVIDIA B200", 178, (10, 0)), 2250, 7700),
    "h200": Card(Device("cuda", "NVIDIA H200", 139, (9, 0)), 990, 4800),
    "h100": Card(Device("cuda", "NVIDIA H100", 79, (9, 0)), 990, 3350),
    "a100": Card(Device("cuda", "NVIDIA A100", 79, (8, 0)), 312, 2000),
    "cpu": Card(Device("cpu", "CPU", 16), 0.3, 12),
}


def card_like(device: Device) -> Card:
    """The device's own card, or a modest one for a model that is not listed."""
    if device.kind == "cpu":
        return CARDS["cpu"]
    return next((card for key, card in CARDS.items() if key in device.name.lower()), CARDS["a100"])


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else ():
        if line.startswith("model name"):
            return f"CPU ({line.partition(':')[2].strip()})"
    return f"CPU ({platform.machine()})"
