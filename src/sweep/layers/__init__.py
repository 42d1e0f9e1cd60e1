"""Sequence mixers as plain modules from `[B, *R, C]` to the same shape."""

from sweep.layers.attention import Attention
from sweep.layers.hyena.layer import Hyena
from sweep.layers.mamba import Mamba

__all__ = ["Attention", "Hyena", "Mamba"]
