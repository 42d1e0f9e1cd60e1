"""A row's `variant` for the long convolution: the size of the transform that its backend takes."""

import torch

from sweep.backends.fftconv import extents, fused_tile, padded_extents, taps
from sweep.core.point import Params
from sweep.ops import long_conv_tiled
from sweep.ops.geometry import filter_center, smooth_size
from sweep.ops.long_conv_kernels import Window
from sweep.ops.long_conv_subq import tile_side


def variant(backend: str, p: Params, device: torch.device) -> str | None:
    """None where the backend does not tell."""
    window = Window(tuple(filter_center(count, p["causal"]) for count in taps(p)), extents(p))
    if backend == "native_fused":
        return "x".join(map(str, fused_tile(p).padded))
    if backend == "native_tiled":
        return long_conv_tiled.variant(extents(p), taps(p), window, device)
    if backend == "subq_ops_fused":
        return "x".join([str(tile_side(extents(p)))] * 2)
    if backend in ("native_cufft", "torch_fft"):
        return "x".join(str(smooth_size(least)) for least in padded_extents(p))
    return None
