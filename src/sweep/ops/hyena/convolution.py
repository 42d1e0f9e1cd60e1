"""Hyena's long convolution within the whole layer: in one launch where that fits, or in passes."""

import functools
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.backends.fftconv import NATIVE_FUSED
from sweep.ops.dispatch.operands import in_dtype
from sweep.ops.dispatch.selection import choice_for_call
from sweep.ops.hyena.plans import Plan, Settings, planned
from sweep.ops.loading import loader
from sweep.ops.long_conv.fused import convolve_fused, gradients_fused
from sweep.ops.long_conv.tiled.convolution import Convolution
from sweep.ops.replay.function import LIBRARY as REPLAY


class LongConvolution(Protocol):
    """Of planes, with a filter as it is generated and a shortcut in fp32."""

    def convolve(self, u: Tensor, h: Tensor, shortcut: Tensor, *, keep: bool) -> Tensor:
        """The result may take the place of `u`, unless that is to be kept."""

    def gradients(
        self, grad: Tensor, u: Tensor, h: Tensor, shortcut: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Those of the three operands. The first may take the place of `grad`."""


class InPasses(NamedTuple):
    plan: Plan
    forwards: Convolution
    backwards: Convolution

    def convolve(self, u: Tensor, h: Tensor, shortcut: Tensor, *, keep: bool) -> Tensor:
        y = torch.empty_like(u) if keep else u
        self.forwards.convolve(y, u, h, shortcut)
        return y

    def gradients(
        self, grad: Tensor, u: Tensor, h: Tensor, shortcut: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        grad_h = torch.empty_like(h)
        self.backwards.differentiate((grad, grad_h), grad, u, h, shortcut)
        return grad, grad_h, self.plan.window.center_of(grad_h)[0].clone()


class InOneLaunch(NamedTuple):
    plan: Plan

    def convolve(self, u: Tensor, h: Tensor, shortcut: Tensor, *, keep: bool) -> Tensor:
        return convolve_fused(u, self._taps(h), shortcut, self.plan.window, u.dtype)

    def gradients(
        self, grad: Tensor, u: Tensor, h: Tensor, shortcut: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        operands = (u, self._taps(h), shortcut, self.plan.window)
        grad_u, grad_h, grad_shortcut = gradients_fused(grad, *operands, needed=[True] * 3)
        assert grad_u is not None and grad_h is not None and grad_shortcut is not None
        zeros = h.shape[-1] - grad_h.shape[-1]
        return grad_u, F.pad(in_dtype(grad_h, h.dtype), (0, zeros)), grad_shortcut

    def _taps(self, h: Tensor) -> Tensor:
        return h[..., : self.plan.taps[-1]]


def takes_one_launch(settings: Settings, batched: bool, backward: bool) -> bool:
    """One sample's forward pass is quicker in passes, which spread it over the whole card."""
    if not (batched or backward):
        return False
    plan = planned(settings)
    call = ("fftconv", NATIVE_FUSED.name, settings.device, plan.planes, settings.extents)
    choice = choice_for_call(*call, taps=plan.taps, causal=settings.causal, backward=backward)
    return choice.backend is not None


@functools.lru_cache(maxsize=1024)
def prepared(
    settings: Settings, steps: bool, batched: bool, backward: bool
) -> tuple[Plan, LongConvolution]:
    """Compiles side by side what such a call needs. `steps` is whether that includes STEPS."""
    plan = planned(settings)
    replay = [] if backward else [(REPLAY, ())]
    if takes_one_launch(settings, batched, backward):
        loader.load_together([*plan.binaries(steps), *replay])
        return plan, InOneLaunch(plan)
    passes = [plan.tiled(False), plan.tiled(backward)]
    loader.load_together([*plan.binaries(steps, *passes), *replay])
    return plan, InPasses(plan, *passes)
