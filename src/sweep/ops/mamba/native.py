"""Mamba's backend `native`: `torch.ops.seqsweep.mamba`, on csrc/mamba. It has no backward pass."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.backends.mamba import CONV_WIDTH, NATIVE_CHUNK, is_narrow, piece_length
from sweep.core.units import rounded_up
from sweep.ops.dispatch.availability import multiprocessors
from sweep.ops.dispatch.operands import aligned, in_dtype, in_fp32
from sweep.ops.dispatch.selection import needs_plain_pytorch
from sweep.ops.loading import loader
from sweep.ops.loading.library import DTYPES, Constants
from sweep.ops.mamba.pytorch import in_pieces
from sweep.ops.mamba.weights import Weights

_NARROW, _WIDE = "mamba/narrow", "mamba/wide"
_BLOCK_CHANNELS = 128
_ROW_MULTIPLE = 16  # cuBLAS's fastest kernels need aligned rows
_LEAST_HEAD = 8


class _Kernels(NamedTuple):
    library: str
    constants: Constants
    warp_channels: int
    resident_warps: int  # of the whole card

    def segment_chunks(self, batch: int, length: int, inner: int) -> int:
        """The longest segments that fill the card. All but the last are scanned twice."""
        segments = max(1, self.resident_warps // (batch * inner // self.warp_channels))
        return -(-_chunks(length) // segments)


def native(x: Tensor, blocks: Sequence[Weights], dtype: torch.dtype) -> Tensor:
    """The layer."""
    if needs_plain_pytorch():
        return in_pieces(x, blocks, dtype)
    if torch.compiler.is_compiling():
        tensors = [part for block in blocks for part in block[:-1]]
        y: Tensor = _op(x, tensors, [block.norm_eps for block in blocks], dtype)
        return y
    return _forward(x, blocks, dtype)


@torch.library.custom_op("seqsweep::mamba", mutates_args=())
def _op(x: Tensor, tensors: list[Tensor], eps: list[float], dtype: torch.dtype) -> Tensor:
    count = len(tensors) // len(eps)
    blocks = [Weights._make([*tensors[i * count :][:count], one]) for i, one in enumerate(eps)]
    return _forward(x, blocks, dtype)


_op.register_fake(lambda x, tensors, eps, dtype: x.new_empty(x.shape, dtype=dtype))


def _forward(x: Tensor, blocks: Sequence[Weights], dtype: torch.dtype) -> Tensor:
    first = blocks[0]
    kernels = _kernels(
        x.shape[2], len(first.norm), len(first.skip), first.state_size, dtype, x.device
    )
    y = x.new_empty(x.shape, dtype=dtype)
    (_narrow if kernels.library == _NARROW else _wide)(kernels, y, x, blocks)
    return y


def _narrow(kernels: _Kernels, y: Tensor, x: Tensor, blocks: Sequence[Weights]) -> None:
    """The second block adds its output to the first one's."""
    x = aligned(in_fp32(x))
    batch, length, _ = x.shape
    chunks = kernels.segment_chunks(batch, length, kernels.warp_channels)
    scratch = _scratch(blocks[0], batch, length, chunks)
    block = loader.op(_NARROW, "mamba_block", kernels.constants)
    for w, second in zip(blocks, (False, True), strict=False):
        weights = (in_fp32(w.in_proj), _scan_weights(w), in_fp32(w.norm), in_fp32(w.out_proj))
        block(y, scratch, x, *weights, w.norm_eps, second, second, chunks)


def _wide(kernels: _Kernels, y: Tensor, x: Tensor, blocks: Sequence[Weights]) -> None:
    """The first block's output waits in `y`, without its norm, until the second one's is there."""
    x = in_dtype(x, y.dtype).contiguous()
    scale_and_add = loader.op(_WIDE, "mamba_sum", kernels.constants)
    first_scales = _floats(y, *x.shape[:2])
    for w, second in zip(blocks, (False, True), strict=False):
        out_proj = torch.mul(w.out_proj, w.norm, out=y.new_empty(w.out_proj.shape)).T
        for part, gated, scales in _gated(kernels, x, w, second):
            if second:
                other = torch.mm(gated, out_proj, out=y.new_empty((len(gated), y.shape[2])))
                scale_and_add(y[part], first_scales[part], other, scales)
                del other
            else:
                torch.mm(gated, out_proj, out=y[part].flatten(0, 1))
                if len(blocks) == 1:
                    scale_and_add(y[part], scales, None, None)
                else:
                    first_scales[part] = scales
            del gated  # The next piece takes its place.


def _gated(
    kernels: _Kernels, x: Tensor, w: Weights, reverse: bool
) -> Iterator[tuple[tuple[slice, slice], Tensor, Tensor]]:
    """For each piece: its samples and tokens, their gated outputs, and the norm's factors."""
    inner, heads = len(w.norm), len(w.skip)
    in_proj = in_dtype(w.in_proj, x.dtype)
    if missing := -len(in_proj) % _ROW_MULTIPLE:
        in_proj = F.pad(in_proj, (0, 0, 0, missing))
    scan, weights = loader.op(_WIDE, "mamba_scan", kernels.constants), _scan_weights(w)
    # A token's b and c in 16 bits, their products, its steps, and its sums of squares.
    operand_floats = w.state_size + NATIVE_CHUNK // 2 + 2 * heads + inner // kernels.warp_channels
    state = None
    for piece in _pieces(x.shape[0], x.shape[1], piece_length(1, inner, inner // heads), reverse):
        rows = x[piece.samples, piece.with_history(reverse)]
        batch, length = len(rows), rows.shape[1] - piece.history
        projected = x.new_empty((*rows.shape[:2], len(in_proj)))
        torch.mm(rows.flatten(0, 1), in_proj.T, out=projected.flatten(0, 1))
        chunks, scales = kernels.segment_chunks(batch, length, inner), _floats(x, batch, length)
        before, state = state, None if piece.is_last else _floats(x, inner * w.state_size)
        operands = _floats(x, batch * _chunks(length) * NATIVE_CHUNK * operand_floats)
        buffers = (scales, operands, _scratch(w, batch, length, chunks), state, before)
        scan(projected, *buffers, weights, w.norm_eps, piece.history, reverse, chunks)
        del operands, buffers
        projected = projected.narrow(1, 0 if reverse else piece.history, length).flatten(0, 1)
        yield (piece.samples, piece.tokens), projected[:, :inner], scales
        del projected


class _Piece(NamedTuple):
    """Whole samples, or a part of one. Either is contiguous."""

    samples: slice
    tokens: slice
    history: int  # the tokens of the piece before it that its conv reads
    is_last: bool  # of its samples

    def with_history(self, reverse: bool) -> slice:
        start, stop = self.tokens.start, self.tokens.stop
        return slice(start, stop + self.history) if reverse else slice(start - self.history, stop)


def _pieces(batch: int, length: int, most_tokens: int, reverse: bool) -> Iterator[_Piece]:
    """In the order of the scan."""
    together = max(1, most_tokens // rounded_up(length, NATIVE_CHUNK))
    for first, start in itertools.product(range(0, batch, together), range(0, length, most_tokens)):
        stop = min(start + most_tokens, length)
        tokens = slice(length - stop, length - start) if reverse else slice(start, stop)
        history = min(start, CONV_WIDTH - 1)
        yield _Piece(slice(first, first + together), tokens, history, stop == length)


@functools.lru_cache(maxsize=1024)
def _kernels(
    hidden: int, inner: int, heads: int, state_size: int, dtype: torch.dtype, device: torch.device
) -> _Kernels:
    headdim = inner // heads
    if is_narrow(hidden, inner):
        library, channels, resident = _NARROW, inner, 12 if inner == 16 else 8
        own = {"hidden": hidden, "heads": heads}
    else:
        # With 32 channels a warp needs half as many loads for each, but it must be in one head.
        library, channels = _WIDE, 32 if headdim % 32 == 0 else 16
        resident = 256 // channels
        warps = min(_BLOCK_CHANNELS, 1 << (inner - 1).bit_length()) // channels
        own = {"warps": warps, "heads": 1 if headdim % channels == 0 else 2}
    constants: dict[str, int | str] = {
        "dtype": DTYPES[dtype],
        "state": state_size,
        "channels": channels,
        **own,
    }
    return _Kernels(library, tuple(constants.items()), channels, resident * multiprocessors(device))


def _scan_weights(w: Weights) -> list[Tensor]:
    return [in_fp32(part) for part in (w.conv, w.conv_bias, w.step_bias, w.log_rate, w.skip)]


def _scratch(w: Weights, batch: int, length: int, segment_chunks: int) -> Tensor:
    """For the state at the end of each segment but the last, and that segment's decays."""
    ends, inner = batch * ((_chunks(length) - 1) // segment_chunks), len(w.norm)
    return _floats(w.norm, ends * (inner * w.state_size + inner // _LEAST_HEAD))


def _floats(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.float32)


def _chunks(length: int) -> int:
    return -(-length // NATIVE_CHUNK)
