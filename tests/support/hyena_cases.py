"""Hyena layers and inputs for the tests of its own kernels."""

import copy
import math
from typing import NamedTuple

import pytest
import torch

from sweep.layers import Hyena
from sweep.ops.hyena import plans
from sweep.ops.hyena.pytorch import grid_radii
from sweep.ops.loading import loader
from sweep.ops.long_conv.tiled.planning import VALUES

FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
LIMITS = {FP32: 1e-4, FP16: 2e-2, BF16: 2e-2}
BOTH = [pytest.param("cuda", marks=pytest.mark.gpu), "cpu"]
SLOW_ON_CPU = [BOTH[0], pytest.param("cpu", marks=pytest.mark.slow)]


class Case(NamedTuple):
    extents: tuple[int, ...]
    dtype: torch.dtype
    widths: tuple[int, ...] = (8, 11, 70)
    batch: int = 2
    grid: str = "single"
    causal: bool | None = None
    form: str = "plain"


def placed(cases, device, *marks):
    return [
        pytest.param(device, case, width, marks=marks, id=f"{name}-{width}-{device}")
        for case in cases
        for name in [f"{case.form}-{'x'.join(map(str, case.extents))}-{VALUES[case.dtype]}"]
        for width in case.widths
    ]


def build_for(cases, backward):
    """Compiles side by side most of what the cases would compile one by one."""
    binaries = []
    for case in cases:
        causal = len(case.extents) == 1 if case.causal is None else case.causal
        gated = case.form == "gated"
        settings = (case.grid, causal, case.dtype, gated, torch.device("cuda"))
        plan = plans.planned(plans.Settings(case.extents, *settings))
        binaries += plan.binaries(gated or backward, plan.tiled(False), plan.tiled(backward))
    loader.load_together(binaries)


def layer_and_input(case, width, device, **options):
    """A layer scaled for its extents, with no weight left at 0 or 1."""
    settings = {"grid": case.grid, "causal": case.causal, "form": case.form}
    layer = Hyena(width, len(case.extents), backend="native_tiled", **settings, **options)
    for name, weight in layer.requires_grad_(False).named_parameters():
        if name.endswith("bias") or "norm" in name:
            weight += 0.2 * torch.randn_like(weight)
        if name.endswith("std_param"):
            weight.uniform_(0.1, 1.5)[:, 3::4].neg_()  # Those lie beyond the lower bound.
    radii = grid_radii(case.extents, case.grid)
    for weight in layer.mixer.global_conv.kernel.out_linear.parameters():
        weight *= math.prod(radius + 1 for radius in radii) ** -0.5
    return layer.to(device), torch.randn(case.batch, *case.extents, width, device=device)


def reference_twin(layer):
    twin = copy.deepcopy(layer).double()
    twin.backend, twin.cache_filter = "torch_fft", False
    return twin


def in_float64(layer, x):
    return reference_twin(layer)(x.double())


def run(layer, x, dtype):
    with torch.autocast(x.device.type, dtype, enabled=dtype != FP32):
        return layer(x)


def poison(device):
    """A value that no kernel writes then shows up as NaN. The emulator sees to that itself."""
    if device == "cuda":
        freed = [torch.full((n,), torch.nan, device=device) for n in [1 << 17] * 16 + [1 << 24]]
        del freed
