"""Sequence mixers as plain modules from `[B, *R, C]` to the same shape."""

from sweep.layers.attention import Attention
from sweep.layers.hyena.layer import Hyena
from sweep.layers.mamba import Mamba
from sweep.layers.nvsubq.convert import from_nvsubquadratic

__all__ = ["Attention", "Hyena", "Mamba", "from_nvsubquadratic"]
