"""What a process holds between calls, and how a point's share of it is given back."""

import gc
import sys

import torch
from torch import Tensor, nn


def held_bytes(device: torch.device) -> int:
    """In live tensors. A CPU's allocator keeps no count, so there they are looked for."""
    if device.type == "cuda":
        return torch.cuda.memory_allocated(device)
    storages = (
        item.untyped_storage()
        for item in gc.get_objects()
        if type(item) in (Tensor, nn.Parameter) and item.is_cpu and item.layout == torch.strided
    )
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def drop_workspaces(device: torch.device) -> None:
    """cuBLAS keeps one for every stream that it has served, those of captures included."""
    if device.type == "cuda":
        torch._C._cuda_clearCublasWorkspaces()


def release(device: torch.device) -> None:
    """Forget compiled code, plans and workspaces, so that the next point starts as this one did."""
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()
    gc.collect()
    if device.type == "cuda":
        torch.backends.cuda.cufft_plan_cache[device.index].clear()
        drop_workspaces(device)
        torch.cuda.empty_cache()
