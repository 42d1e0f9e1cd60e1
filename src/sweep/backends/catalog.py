"""Every workload's family of backends."""

from sweep.backends.attention import ATTENTION
from sweep.backends.backend import Backend, Family
from sweep.backends.hyena import FFTCONV, HYENA
from sweep.backends.mamba import MAMBA

FAMILIES = {
    "hyena": HYENA,
    "fftconv": FFTCONV,
    "attention": ATTENTION,
    "mamba": MAMBA,
    "module": Family((Backend("module", "the user's own nn.Module"),), {}),
}
