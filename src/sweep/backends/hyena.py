"""The backends of the Hyena layer: those of its long convolution, and the peer's own layer."""

from dataclasses import replace

from sweep.backends.backend import CAUSAL_IN_1D, Backend, Family, Limit
from sweep.backends.fftconv import BACKENDS, CHAINS, NATIVE_FUSED

# Without gradients the other native backends run the whole layer, in far fewer launches.
FOR_TRAINING = Limit(
    "fuses only the long convolution, so is taken only for training",
    lambda p, _: bool(p.get("backward")),
)
CONVOLUTIONS = [
    replace(backend, chain_limits=(*backend.chain_limits, FOR_TRAINING))
    if backend is NATIVE_FUSED
    else backend
    for backend in BACKENDS
]

NVSUBQ = Backend(
    "nvsubq",
    "nvSubquadratic's own layer",
    imports=("nvsubquadratic.modules.hyena_nd",),
    distributions=("nvsubquadratic",),
    install="pip install --no-deps nvsubquadratic==0.2.0 einops",
)

FAMILY = Family((*CONVOLUTIONS, NVSUBQ), CHAINS, (CAUSAL_IN_1D,))
