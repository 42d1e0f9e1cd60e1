"""Passes for `torch.compile` that put a kernel in the place of its plain PyTorch spelling."""

from sweep.lowering.hook import enabled, options
from sweep.lowering.tally import stats

__all__ = ["enabled", "options", "stats"]
