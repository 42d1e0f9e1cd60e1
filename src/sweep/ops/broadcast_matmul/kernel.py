"""`(a[:, :, None] * b[None]).sum(1)` on Hopper's tensor cores.

Math. out[i, j] = sum over k of a[i, k] b[k, j], accumulated in fp32 and rounded once.

Layout. `a` is [M, K], `b` is [K, N] and `out` is [M, N], each with contiguous rows. TMA
brings a tile of each operand into swizzled shared memory, and `wgmma` reads both from there,
`b` through its transposing mode. The broadcast is thus the instruction's own: no operand passes
through registers, or is stored a second time. TMA also reads zeros past an edge and
drops writes there, so there are no masks, and no offsets that could overflow.

Work. One persistent block on each multiprocessor takes the tiles of `out` in turn. They are
numbered down groups of rows, so that those in flight share their operands in L2. A block's loops
over its tiles and over K are one pipeline: the next tile's loads run during this one's stores.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from dataclasses import dataclass

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

DEPTH = 64  # values of K in a stage: 128 bytes, the widest swizzle
GROUP_ROWS = 2048  # with 132 tiles of 128 x 256 in flight, they cover about a square


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int
    warps: int
    stages: int

    @property
    def name(self) -> str:
        return f"tma_{self.rows}x{self.columns}x{DEPTH}"


TILES = (Tile(128, 256, 8, 4), Tile(128, 128, 8, 6), Tile(64, 128, 4, 6), Tile(64, 64, 4, 6))


def tile_for(m: int, n: int, multiprocessors: int) -> Tile:
    """The tile with the least work on the busiest multiprocessor."""

    def cost(tile: Tile) -> int:
        count = triton.cdiv(m, tile.rows) * triton.cdiv(n, tile.columns)
        # A step takes the longer of its products and its loads, taken to balance at 128 x 256.
        step = max(3 * tile.rows * tile.columns, 256 * (tile.rows + tile.columns))
        return int(triton.cdiv(count, multiprocessors)) * step

    return min(TILES, key=cost)


def launch(a: Tensor, b: Tensor, out: Tensor, tile: Tile, multiprocessors: int) -> None:
    """All three are contiguous, and each row starts at a multiple of 16 bytes."""
    (m, k), n = a.shape, b.shape[1]
    row_tiles, column_tiles = triton.cdiv(m, tile.rows), triton.cdiv(n, tile.columns)
    broadcast_matmul_tma[(min(row_tiles * column_tiles, multiprocessors),)](
        TensorDescriptor(a, [m, k], [k, 1], [tile.rows, DEPTH]),
        TensorDescriptor(b, [k, n], [n, 1], [DEPTH, tile.columns]),
        TensorDescriptor(out, [m, n], [n, 1], [tile.rows, tile.columns // 2]),
        row_tiles,
        column_tiles,
        triton.cdiv(k, DEPTH),
        ROWS=tile.rows,
        COLUMNS=tile.columns,
        DEPTH=DEPTH,
        GROUP=GROUP_ROWS // tile.rows,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )


@triton.jit(do_not_specialize=["row_tiles", "column_tiles", "steps"])
def broadcast_matmul_tma(
    a,
    b,
    out,
    row_tiles,
    column_tiles,
    steps,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    GROUP: tl.constexpr,
):
    tl.assume(steps > 0)
    blocks = tl.num_programs(0)
    # The loads run stages ahead of the stores. A counter for each keeps them apart in the pipeline.
    stored = tl.program_id(0)
    for loaded in tl.range(tl.program_id(0), row_tiles * column_tiles, blocks, flatten=True):
        row, column = _place(loaded, row_tiles, column_tiles, GROUP)
        total = tl.zeros((ROWS, COLUMNS), tl.float32)
        for step in range(steps):
            left = a.load([row * ROWS, step * DEPTH])
            right = b.load([step * DEPTH, column * COLUMNS])
            total = tl.dot(left, right, total)

        row, column = _place(stored, row_tiles, column_tiles, GROUP)
        stored += blocks
        # In halves, the result's way through shared memory leaves room for one more stage.
        first, second = total.reshape(ROWS, 2, COLUMNS // 2).permute(0, 2, 1).split()
        out.store([row * ROWS, column * COLUMNS], first.to(out.dtype))
        out.store([row * ROWS, column * COLUMNS + COLUMNS // 2], second.to(out.dtype))


@triton.jit
def _place(index, row_tiles, column_tiles, GROUP: tl.constexpr):
    """A tile's row and column. The last group may have fewer rows."""
    top = index // (GROUP * column_tiles) * GROUP
    within = index - top * column_tiles
    height = tl.minimum(row_tiles - top, GROUP)
    return top + within % height, within // height
