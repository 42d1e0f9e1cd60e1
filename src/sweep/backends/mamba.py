"""The backends of the Mamba layer, and the sizes that their kernels can take."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sweep.backends.shared.backend import (
    CAUSAL_IN_1D,
    FORWARD_ONLY,
    HALF_PRECISION,
    UP_TO_FP32,
    Backend,
    Family,
    Limit,
    capability_from,
)
from sweep.backends.shared.costs import (
    Estimate,
    Work,
    elements,
    item_bytes,
    layer_estimate,
    tokens,
)
from sweep.backends.shared.decode import (
    DECODE_LIMITS,
    NO_STEP,
    ONLY_DECODES,
    one_context,
    step_estimate,
)
from sweep.backends.shared.look import GREEN, OURS, PYTORCH
from sweep.core.device import Card
from sweep.core.point import Params

# The defaults of mamba-ssm's Mamba2.
EXPAND = 2
STATE_SIZE = 128
CONV_WIDTH = 4
STOCK_CHUNK = 256
NATIVE_CHUNK = 16

# A piece of `segmented` begins with this many tokens of the one before it. The conv needs 3; with
# 16 a length stays a multiple of 16, and Triton runs the code that it runs for a whole sequence.
OVERLAP = 16
# Of a piece's projection. Its kernels then take several times longer than their launches.
PIECE_ELEMENTS = 1 << 29

_CONV_TOKENS = 65_535 * 64  # causal-conv1d has a block for each 64 tokens, along its grid's y
_NORM_CHANNELS = 16_384  # a token in fp32 must fit 64 KiB


class Sizes(NamedTuple):
    """Of one block."""

    hidden: int
    inner: int
    headdim: int
    state: int

    @classmethod
    def of(cls, p: Params) -> "Sizes":
        hidden = p["hidden_dim"]
        return cls(hidden, p["expand"] * hidden, p["mamba_headdim"], p["state_size"])

    @property
    def heads(self) -> int:
        return self.inner // self.headdim

    @property
    def convolved(self) -> int:
        """The channels of x, b and c."""
        return self.inner + 2 * self.state

    @property
    def projected(self) -> int:
        """The gate, the conv's input, and a step for each head."""
        return self.inner + self.convolved + self.heads

    @property
    def flops(self) -> int:
        """For one token."""
        projections = self.hidden * (self.projected + self.inner)
        return 2 * (projections + CONV_WIDTH * self.convolved + 2 * self.inner * self.state)


def piece_length(batch: int, inner: int, headdim: int, state_size: int = STATE_SIZE) -> int:
    """The tokens that `native` and `segmented` take at a time: whole chunks, and at least one."""
    tokens = PIECE_ELEMENTS // (batch * Sizes(0, inner, headdim, state_size).projected)
    return STOCK_CHUNK * max(1, tokens // STOCK_CHUNK)


def segment_length(p: Params, batch: int) -> int:
    """That of `segmented`."""
    return piece_length(batch, *Sizes.of(p)[1:])


def is_narrow(hidden: int, inner: int) -> bool:
    """Whether `native` makes the projections inside its kernel. One warp then has all channels."""
    return hidden in (8, 16) and inner in (16, 32)


def weights(p: Params) -> int:
    s = Sizes.of(p)
    projections = s.hidden * (s.projected + s.inner)
    return (projections + (CONV_WIDTH + 1) * s.convolved + 3 * s.heads + s.inner) * _directions(p)


def state_bytes(p: Params) -> int:
    """In decoding: the scan's state in fp32, and the conv's latest inputs."""
    s = Sizes.of(p)
    of_sample = 4 * s.inner * s.state + item_bytes(p) * (CONV_WIDTH - 1) * s.convolved
    return int(p["batch_size"]) * of_sample


def steps(p: Params) -> float:
    """Tokens times directions."""
    return tokens(p) * _directions(p)


def _directions(p: Params) -> int:
    return 1 if p["causal"] else 2


def _inner(p: Params) -> int:
    return Sizes.of(p).inner


def _offsets_fit(p: Params, length: int) -> bool:
    """The scan's offsets have 32 bits, and it does not check them.

    This also keeps the number of chunks within its grid, which ends at 65,535.
    """
    s, chunks = Sizes.of(p), -(-length // STOCK_CHUNK)
    # A chunk has its token pairs, its state, and in the backward pass 8 rows of decays a head.
    per_chunk = max(STOCK_CHUNK**2, s.inner * s.state, 8 * STOCK_CHUNK * s.heads)
    per_token = s.projected + 15  # with its padding
    return bool(p["batch_size"] * max(length * per_token, chunks * per_chunk) < 2**31)


def _piece_fits(p: Params) -> bool:
    return _offsets_fit(p, min(p["seq_len"], segment_length(p, p["batch_size"]) + OVERLAP))


def _estimate(p: Params, card: Card, step_bytes: float, held: float) -> Estimate:
    """A GPU's bytes for each step are fitted to an H200's times."""
    flops, traffic = steps(p) * Sizes.of(p).flops, steps(p) * step_bytes
    return layer_estimate(p, card, flops, traffic, 14 * elements(p) + held)


def _torch_estimate(p: Params, work: Work, card: Card) -> Estimate:
    if p["decode"]:
        return _step_estimate(p, work, card, slowdown=3)
    s, on_cpu = Sizes.of(p), card.device.kind == "cpu"
    # The scan holds one piece at a time, and computes it again for the gradients.
    held = min(12 * s.convolved * tokens(p), 2**24 if on_cpu else 2**30)
    # Half of the bytes for each inner channel are those of the chunks' states.
    of_scan = (s.inner + s.inner * s.state / STATE_SIZE) / 2
    step_bytes = 360 * (of_scan + 2 * s.state) if on_cpu else 100 * s.convolved + 500 * of_scan
    return _estimate(p, card, step_bytes, held)


def _step_estimate(p: Params, work: Work, card: Card, slowdown: float = 1.5) -> Estimate:
    """A step holds the old state and the new. PyTorch reads the context, whatever runs the step."""
    context_ms = _torch_estimate(one_context(p), work, card).ms
    held = 3 * state_bytes(p) + 4 * weights(p)
    return step_estimate(p, work, card, slowdown=slowdown, held=held, context_ms=context_ms)


def _stock_estimate(p: Params, _: Work, card: Card, in_pieces: bool = False) -> Estimate:
    """It holds the projection, the outputs of the conv, the scan and the norm, and the chunks'."""
    s, length = Sizes.of(p), p["seq_len"]
    if in_pieces:
        length = min(length, segment_length(p, p["batch_size"]))
    channels = s.projected + s.convolved + s.inner * (1 + 3 * s.state / STOCK_CHUNK)
    held = p["batch_size"] * length * (item_bytes(p) * channels + 4 * STOCK_CHUNK)
    return _estimate(p, card, 80 * s.convolved, held)


def _native_estimate(p: Params, _: Work, card: Card) -> Estimate:
    s = Sizes.of(p)
    if is_narrow(s.hidden, s.inner):  # Arithmetic bounds it, which these bytes stand for.
        return _estimate(p, card, 50 * s.inner * s.state / STATE_SIZE, 0)
    piece = min(tokens(p), piece_length(1, s.inner, s.headdim))
    return _estimate(p, card, 20 * s.convolved, piece * 2 * (s.projected + s.hidden + 400))


def _on_mamba_ssm(backend: Backend) -> Backend:
    return replace(
        backend,
        limits=(
            NO_STEP,
            UP_TO_FP32,
            Limit(
                "needs expand x hidden_dim to be a multiple of 8, up to 16K",
                lambda p, _: _inner(p) % 8 == 0 and _inner(p) <= _NORM_CHANNELS,
            ),
            Limit(
                "needs a state that is a multiple of 4",
                lambda p, _: p["state_size"] % 4 == 0,
            ),
            *backend.limits,
            capability_from(8),
        ),
        gpu_only=True,
        # mamba-ssm imports without causal-conv1d, and then fails in its first call.
        imports=("mamba_ssm.ops.triton.ssd_combined", "causal_conv1d.cpp_functions"),
        distributions=("mamba-ssm", "causal-conv1d", "triton"),
        # A binary that pip has cached or would download may be for another torch. mamba-ssm's own
        # requirements shut FlashAttention-4 out, and its tilelang, which Mamba2 does not use, fails
        # the whole import once apache-tvm-ffi is newer.
        install=(
            "pip uninstall --yes tilelang && "
            "pip install einops ninja packaging setuptools transformers wheel && "
            "MAMBA_FORCE_BUILD=TRUE CAUSAL_CONV1D_FORCE_BUILD=TRUE pip install --force-reinstall "
            "--no-deps --no-build-isolation --no-cache-dir "
            "mamba-ssm==2.3.2.post1 causal-conv1d==1.6.2.post1"
        ),
        compiles=True,
    )


NATIVE = Backend(
    "native",
    "our conv, scan, gate and norm in one pass, with the state in registers",
    "sweep.ops.mamba.native:native",
    _native_estimate,
    limits=(
        NO_STEP,
        FORWARD_ONLY,
        HALF_PRECISION,
        Limit(
            "needs a head size that is a multiple of 8", lambda p, _: p["mamba_headdim"] % 8 == 0
        ),
        Limit(
            "needs hidden_dim to be a multiple of 8, and expand x hidden_dim one of 16, up to 1M",
            lambda p, _: p["hidden_dim"] % 8 == 0 and _inner(p) % 16 == 0 and _inner(p) <= 2**20,
        ),
        Limit("needs a state of 64 or 128", lambda p, _: p["state_size"] in (64, 128)),
        Limit("takes at most 1024M tokens a sample", lambda p, _: p["seq_len"] <= 2**30),
        capability_from(8),
    ),
    gpu_only=True,
    library="mamba/wide",
    compiles=True,
    look=OURS,
)
MAMBA_SSM = _on_mamba_ssm(
    Backend(
        "mamba_ssm",
        "mamba-ssm's fused Mamba2 on the whole sequence",
        "sweep.ops.mamba.stock:whole",
        _stock_estimate,
        bench="sweep.workloads.mamba.bench:StockBench",
        limits=(
            Limit(
                f"takes at most {_CONV_TOKENS:,} tokens", lambda p, _: p["seq_len"] <= _CONV_TOKENS
            ),
            Limit(
                "needs each tensor below 2^31 elements", lambda p, _: _offsets_fit(p, p["seq_len"])
            ),
        ),
    )
)
SEGMENTED = _on_mamba_ssm(
    Backend(
        "segmented",
        "the same kernels on pieces of the sequence, with the state carried across",
        "sweep.ops.mamba.stock:segmented",
        partial(_stock_estimate, in_pieces=True),
        bench="sweep.workloads.mamba.bench:SegmentedBench",
        limits=(
            Limit(
                "needs a batch whose pieces stay below 2^31 elements", lambda p, _: _piece_fits(p)
            ),
        ),
    )
)
NATIVE_STEP = Backend(
    "native_step",
    "our step for decoding: the conv, the state's update and the gate in one pass",
    "sweep.ops.mamba.step_kernel:step",
    _step_estimate,
    limits=(
        ONLY_DECODES,
        UP_TO_FP32,
        Limit("takes a state of at most 1024", lambda p, _: p["state_size"] <= 1024),
        capability_from(8),
    ),
    gpu_only=True,
    triton=True,
)
TORCH = Backend(
    "torch",
    "a chunked scan in PyTorch, linear in memory",
    "sweep.ops.mamba.pytorch:in_pieces",
    _torch_estimate,
    is_pytorch=True,
    look=PYTORCH,
)

FAMILY = Family(
    "sweep.workloads.mamba.bench:build",
    (NATIVE, MAMBA_SSM, SEGMENTED, NATIVE_STEP, TORCH),
    {"auto": ("native", "mamba_ssm", "segmented", "native_step", "torch")},
    (*DECODE_LIMITS, CAUSAL_IN_1D),
    colour=GREEN,
)
