"""What follows for Hyena's kernels from the extents, the settings and the dtype."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sweep.core.units import rounded_up
from sweep.ops.hyena.pytorch import filter_taps, grid_radii
from sweep.ops.loading import loader
from sweep.ops.loading.library import Constants
from sweep.ops.long_conv.geometry import Window
from sweep.ops.long_conv.tiled import planning
from sweep.ops.long_conv.tiled.convolution import Convolution

FORWARD, STEPS = "hyena/forward", "hyena/steps"

_RUN = 8  # the most tokens that the kernels move at once
_TAPS_TOGETHER = 16  # one sector of device memory in bf16


class Settings(NamedTuple):
    extents: tuple[int, ...]
    grid: str
    causal: bool
    dtype: torch.dtype
    gated: bool
    device: torch.device


class Plan(NamedTuple):
    settings: Settings
    constants: Constants
    together: int  # the tokens that a gate of STEPS moves as one
    radii: tuple[int, ...]
    taps: tuple[int, ...]
    window: Window
    planes: torch.dtype  # of what the convolution takes and gives

    def forward_op(self, name: str) -> Callable[..., None]:
        return loader.op(FORWARD, name, self.constants)

    def step_op(self, name: str) -> Callable[..., None]:
        return loader.op(STEPS, name, (*self.constants, ("together", self.together)))

    def summed(self, parts: Tensor) -> Tensor:
        """`parts.sum(0)` in fp32, for the parts of a gradient that a kernel's blocks leave."""
        total = parts.new_empty(parts.shape[1:])
        self.step_op("sum_parts")(total, parts)
        return total

    def binaries(self, steps: bool, *others: Convolution) -> list[tuple[str, Constants]]:
        """For `loader.load_together`."""
        found = [(FORWARD, self.constants), *(each for c in others for each in c.binaries)]
        return [*found, (STEPS, (*self.constants, ("together", self.together)))] if steps else found

    def tiled(self, backward: bool) -> Convolution:
        """The long convolution in passes."""
        extents, _, causal, _, gated, device = self.settings
        # A pass spreads its rounding evenly. But a causal output starts far smaller than it ends,
        # and the gated form's output norm magnifies the tokens where it is small.
        planes = self.planes
        between = torch.float32 if causal or gated else planes
        dtypes = planning.Dtypes(planes, planes, planes, between)
        stored = stored_taps(self.taps)
        return planning.plan(extents, self.taps, stored, self.window, dtypes, device, backward)

    def empty_planes(self, x: Tensor) -> Tensor:
        """`[B, C, *R]` for tokens of `[B, *R, C]`."""
        batch, *extents, channels = x.shape
        return x.new_empty((batch, channels, *extents), dtype=self.planes)


@functools.lru_cache(maxsize=1024)
def planned(settings: Settings) -> Plan:
    """Compiles nothing."""
    extents, grid, causal, dtype, gated, _ = settings
    radii = grid_radii(extents, grid)
    constants = (
        ("rank", len(extents)),
        ("dtype", planning.VALUES[dtype]),
        ("causal", int(causal)),
        ("alignment", math.gcd(extents[-1], _RUN)),
        ("gated", int(gated)),
    )
    together, taps = math.gcd(math.prod(extents), _RUN), filter_taps(radii, causal)
    window = Window((0,) if causal else radii, tuple(extents))
    return Plan(settings, constants, together, radii, taps, window, planes_dtype(dtype))


def planes_dtype(dtype: torch.dtype) -> torch.dtype:
    """A product of q and k, or a sum over a long filter, could overflow fp16."""
    return dtype if dtype == torch.bfloat16 else torch.float32


def stored_taps(taps: Sequence[int]) -> tuple[int, ...]:
    """The extents of a generated filter. Its last axis has zeros after the taps."""
    return (*taps[:-1], rounded_up(taps[-1], _TAPS_TOGETHER if taps[-1] > _TAPS_TOGETHER else 2))
