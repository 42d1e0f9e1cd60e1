"""The backends of the Mamba layer, and the sizes that their kernels can take."""

from dataclasses import replace
from functools import partial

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
    passes,
    tokens,
)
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


def projected_channels(inner: int, headdim: int) -> int:
    """The gate, the conv's input, and a step for each head."""
    return 2 * inner + 2 * STATE_SIZE + inner // headdim


def piece_length(batch: int, inner: int, headdim: int) -> int:
    """The tokens that `native` and `segmented` take at a time: whole chunks, and at least one."""
    tokens = PIECE_ELEMENTS // (batch * projected_channels(inner, headdim))
    return STOCK_CHUNK * max(1, tokens // STOCK_CHUNK)


def is_narrow(hidden: int, inner: int) -> bool:
    """Whether `native` makes the projections inside its kernel. One warp then has all channels."""
    return hidden in (8, 16) and inner in (16, 32)


def _inner(p: Params) -> int:
    return int(p.get("expand", EXPAND) * p["hidden_dim"])


def _offsets_fit(p: Params, length: int) -> bool:
    """The scan's offsets have 32 bits, and it does not check them.

    This also keeps the number of chunks within its grid, which ends at 65,535.
    """
    inner, headdim = _inner(p), p["mamba_headdim"]
    chunks = -(-length // STOCK_CHUNK)
    # A chunk has its token pairs, its state, and in the backward pass 8 rows of decays a head.
    per_chunk = max(STOCK_CHUNK**2, inner * STATE_SIZE, 8 * STOCK_CHUNK * (inner // headdim))
    per_token = projected_channels(inner, headdim) + 15  # with its padding
    return bool(p["batch_size"] * max(length * per_token, chunks * per_chunk) < 2**31)


def _piece_fits(p: Params) -> bool:
    piece = piece_length(p["batch_size"], _inner(p), p["mamba_headdim"])
    return _offsets_fit(p, min(p["seq_len"], piece + OVERLAP))


def steps(p: Params) -> float:
    """Tokens times directions."""
    return tokens(p) * (1 if p["causal"] else 2)


def _estimate(p: Params, work: Work, card: Card, step_bytes: float, held: float) -> Estimate:
    """A GPU's bytes for each step are fitted to an H200's times."""
    traffic = steps(p) * step_bytes
    return layer_estimate(p, card, work.flops / passes(p), traffic, 14 * elements(p) + held)


def _plain_estimate(p: Params, work: Work, card: Card) -> Estimate:
    width, on_cpu = _inner(p) + 2 * STATE_SIZE, card.device.kind == "cpu"
    # The scan holds one piece at a time, and computes it again for the gradients.
    held = min(12 * width * tokens(p), 2**24 if on_cpu else 2**30)
    return _estimate(p, work, card, 360 * width if on_cpu else 100 * width + 500 * _inner(p), held)


def _stock_estimate(p: Params, work: Work, card: Card, in_pieces: bool = False) -> Estimate:
    """It holds the projection, the outputs of the conv, the scan and the norm, and the chunks'."""
    inner, length = _inner(p), p["seq_len"]
    if in_pieces:
        length = min(length, piece_length(p["batch_size"], inner, p["mamba_headdim"]))
    channels = projected_channels(inner, p["mamba_headdim"]) + 3.5 * inner + 2 * STATE_SIZE
    held = p["batch_size"] * length * (item_bytes(p) * channels + 4 * STOCK_CHUNK)
    return _estimate(p, work, card, 80 * (inner + 2 * STATE_SIZE), held)


def _native_estimate(p: Params, work: Work, card: Card) -> Estimate:
    inner = _inner(p)
    if is_narrow(p["hidden_dim"], inner):  # Arithmetic bounds it, which these bytes stand for.
        return _estimate(p, work, card, 50 * inner, 0)
    piece = min(tokens(p), piece_length(1, inner, p["mamba_headdim"]))
    held = piece * 2 * (projected_channels(inner, p["mamba_headdim"]) + p["hidden_dim"] + 400)
    return _estimate(p, work, card, 20 * (inner + 2 * STATE_SIZE), held)


def _on_mamba_ssm(backend: Backend) -> Backend:
    return replace(
        backend,
        limits=(
            UP_TO_FP32,
            Limit(
                "needs expand x hidden_dim to be a multiple of 8, up to 16K",
                lambda p, _: _inner(p) % 8 == 0 and _inner(p) <= _NORM_CHANNELS,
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
        FORWARD_ONLY,
        HALF_PRECISION,
        Limit(
            "needs a head size that is a multiple of 8", lambda p, _: p["mamba_headdim"] % 8 == 0
        ),
        Limit(
            "needs hidden_dim to be a multiple of 8, and expand x hidden_dim one of 16, up to 1M",
            lambda p, _: p["hidden_dim"] % 8 == 0 and _inner(p) % 16 == 0 and _inner(p) <= 2**20,
        ),
        Limit("needs a state of 64 or 128", lambda p, _: p.get("state_size", 128) in (64, 128)),
        Limit("takes at most 1024M tokens a sample", lambda p, _: p["seq_len"] <= 2**30),
        capability_from(8),
    ),
    gpu_only=True,
    library="mamba/wide",
    compiles=True,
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
TORCH = Backend(
    "torch",
    "a chunked scan in PyTorch, linear in memory",
    "sweep.ops.mamba.plain:in_pieces",
    _plain_estimate,
    plain=True,
)

FAMILY = Family(
    "sweep.workloads.mamba.bench:MambaBench",
    (NATIVE, MAMBA_SSM, SEGMENTED, TORCH),
    {"auto": ("native", "mamba_ssm", "segmented", "torch")},
    (CAUSAL_IN_1D,),
)
