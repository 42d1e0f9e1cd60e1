"""The backends of the Hyena layer: those of its long convolution, and the peer's own layer."""

from sweep.backends.backend import CAUSAL_IN_1D, Backend, Family
from sweep.backends.fftconv import BACKENDS, CHAINS

NVSUBQ = Backend(
    "nvsubq",
    "nvSubquadratic's own layer",
    imports=("nvsubquadratic.modules.hyena_nd",),
    distributions=("nvsubquadratic",),
    install="pip install --no-deps nvsubquadratic==0.2.0 einops",
)

FAMILY = Family((*BACKENDS, NVSUBQ), CHAINS, (CAUSAL_IN_1D,))
