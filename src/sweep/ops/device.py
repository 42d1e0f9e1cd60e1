"""Describes a torch device in the terms that backends' limits use."""

import psutil
import torch

from sweep.core.device import GIB, Device, cpu_name


def describe(device: torch.device) -> Device:
    """A CUDA device as it is. Any other runs the plain forms, and counts as the host's CPU."""
    if device.type != "cuda":
        return Device("cpu", cpu_name(), psutil.virtual_memory().total / GIB)
    card = torch.cuda.get_device_properties(device)
    return Device("cuda", card.name, card.total_memory / GIB, (card.major, card.minor))
