"""The device that points are planned for and measured on."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

GIB = 2**30
# By compute capability, or by its first number alone.
_SHARED_KIB = {(7, 0): 96, (7, 5): 64, (8, 0): 163, (8, 7): 163, (9,): 227, (10,): 227, (11,): 227}
_OTHER_SHARED_KIB = 99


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
    machine: str | None = None  # as `uname -m` gives it, where the card comes with its CPU
    in_a_node: int | None = None  # how many, where all nodes have the same number


# Within a generation, the most modest comes last.
CARDS = {
    "gb300": Card(Device("cuda", "NVIDIA GB300", 276, (10, 3)), 2500, 8000, "aarch64", 4),
    "b300": Card(Device("cuda", "NVIDIA B300", 267, (10, 3)), 2250, 7700),
    "gb200": Card(Device("cuda", "NVIDIA GB200", 184, (10, 0)), 2500, 8000, "aarch64", 4),
    "b200": Card(Device("cuda", "NVIDIA B200", 178, (10, 0)), 2250, 7700),
    "gh200": Card(Device("cuda", "NVIDIA GH200", 94, (9, 0)), 990, 4000, "aarch64"),
    "h200": Card(Device("cuda", "NVIDIA H200", 139, (9, 0)), 990, 4800),
    "h100": Card(Device("cuda", "NVIDIA H100", 79, (9, 0)), 990, 3350),
    "a100": Card(Device("cuda", "NVIDIA A100", 79, (8, 0)), 312, 2000),
    "cpu": Card(Device("cpu", "CPU", 16), 0.3, 12),
}


def card_names(text: str) -> list[str]:
    """The keys of CARDS among the words of a GPU's name. An A1000 is no A100."""
    return [
        word for word in re.findall("[a-z0-9]+", text.lower()) if word in CARDS.keys() - {"cpu"}
    ]


def card_like(device: Device) -> Card:
    """The device's own card. For a model that is not listed, the most modest of its generation."""
    if device.kind == "cpu":
        return CARDS["cpu"]
    if names := card_names(device.name):
        return CARDS[names[0]]
    kin = [card for card in CARDS.values() if _generation(card.device) == _generation(device)]
    return kin[-1] if kin and device.capability else CARDS["a100"]


def unknown_card(device: Device) -> str | None:
    """Says so, if the device is costed as another."""
    if device.kind == "cpu" or card_names(device.name):
        return None
    return (
        f"sweep does not know the rates of the {device.name}, so its estimates take those of the "
        f"{card_like(device).device.name}. Measured times are not affected."
    )


def other_card(stated: str | None, found: str) -> str | None:
    """Says so, if the GPU named `found` is not the one that `cluster.device` states."""
    if stated in (None, "cpu", *card_names(found)) or found.startswith("CPU"):
        return None
    return (
        f"cluster.device is {stated}, but the card that was measured is the {found}. If that is "
        "not meant, choose other nodes with cluster.partition, and start a new run."
    )


def _generation(device: Device) -> int | None:
    return device.capability[0] if device.capability else None


def most_shared_bytes(capability: tuple[int, int]) -> int:
    """The most shared memory that a block can ask for."""
    of_generation = _SHARED_KIB.get(capability[:1], _OTHER_SHARED_KIB)
    return 1024 * _SHARED_KIB.get(capability, of_generation)


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else ():
        if line.startswith("model name"):
            return f"CPU ({line.partition(':')[2].strip()})"
    return f"CPU ({platform.machine()})"
