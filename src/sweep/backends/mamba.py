"""The backends of the Mamba layer."""

from sweep.backends.backend import CAUSAL_IN_1D, Backend, Family

TORCH = Backend("torch", "a chunked scan in PyTorch, linear in memory", plain=True)

FAMILY = Family((TORCH,), {"auto": ("torch",)}, (CAUSAL_IN_1D,))
