"""The backends of the short causal convolution."""

from functools import partial

from sweep.backends.fftconv import SUBQ_OPS as SUBQ_FFT
from sweep.backends.shared.backend import UP_TO_FP32, Backend, Family, Limit, capability_from
from sweep.backends.shared.costs import (
    Estimate,
    Work,
    busy_ms,
    elements,
    item_bytes,
)
from sweep.backends.shared.look import OURS, PYTORCH
from sweep.core.device import GIB, Card
from sweep.core.point import Params

WIDTHS = (2, 3, 4)
# Below this many elements, no limit depends on the batch or the length.
LARGE_ELEMENTS = 2**31

# Plain PyTorch pads a copy first, and its depthwise kernel is far from the memory's speed.
PYTORCH_SLOWDOWN = 6
CALL_OVERHEAD_MS = 0.03


def _estimate(p: Params, work: Work, card: Card, is_pytorch: bool = False) -> Estimate:
    ms = busy_ms(card, 0, work.bytes) * (PYTORCH_SLOWDOWN if is_pytorch else 1)
    held = (4 if p["backward"] else 2) * (1.5 if is_pytorch else 1)
    return Estimate(CALL_OVERHEAD_MS + ms, held * elements(p) * item_bytes(p) / GIB)


OFFSETS_FIT = Limit(
    "needs fewer than 2^31 elements",
    lambda p, _: p["batch_size"] * p["hidden_dim"] * p["seq_len"] < LARGE_ELEMENTS,
)

NATIVE = Backend(
    "native",
    "one pass of 16-byte accesses, at any length",
    "sweep.ops.short_conv.native:causal_conv1d_native",
    _estimate,
    limits=(
        UP_TO_FP32,
        Limit(
            "needs batch_size x hidden_dim below 2^31",
            lambda p, _: p["batch_size"] * p["hidden_dim"] < LARGE_ELEMENTS,
        ),
        capability_from(8),
    ),
    gpu_only=True,
    library="short_conv",
    look=OURS,
)
TORCH = Backend(
    "torch",
    "a depthwise conv1d on a padded copy",
    "sweep.ops.short_conv.pytorch:causal_conv1d_torch",
    partial(_estimate, is_pytorch=True),
    is_pytorch=True,
    look=PYTORCH,
)
DAO = Backend(
    "causal_conv1d",
    "Dao-AILab's kernels",
    "sweep.ops.short_conv.dao:causal_conv1d_dao",
    _estimate,
    limits=(
        UP_TO_FP32,
        OFFSETS_FIT,
        # It has a block for each channel, along its grid's y.
        Limit("takes at most 65,535 channels", lambda p, _: p["hidden_dim"] <= 65_535),
    ),
    gpu_only=True,
    imports=("causal_conv1d.cpp_functions",),
    distributions=("causal-conv1d",),
    # Any binary that pip has cached or would download may be for another torch.
    install=(
        "pip install ninja packaging setuptools wheel && CAUSAL_CONV1D_FORCE_BUILD=TRUE "
        "pip install --no-deps --no-build-isolation --no-cache-dir causal-conv1d==1.6.2.post1"
    ),
)
SUBQ_OPS = Backend(
    "subq_ops",
    "NVIDIA's subquadratic-ops, which calls cuDNN's kernels",
    "sweep.ops.short_conv.subq:causal_conv1d_subq",
    _estimate,
    limits=(UP_TO_FP32, OFFSETS_FIT, capability_from(8)),
    gpu_only=True,
    # The package imports with any cuDNN. Our module does not, and says why.
    imports=("subquadratic_ops_torch.causal_conv1d", "sweep.ops.short_conv.subq"),
    distributions=(*SUBQ_FFT.distributions, "nvidia-cudnn-frontend"),
    install="pip install subquadratic-ops-torch-cu13==0.3.1",
    compiles=True,  # for up to 15 s at each shape
)

FAMILY = Family(
    "sweep.workloads.causal_conv1d.bench:ShortConvBench",
    (NATIVE, TORCH, DAO, SUBQ_OPS),
    {"auto": ("native", "torch")},
)
