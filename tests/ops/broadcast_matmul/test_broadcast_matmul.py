import functools
import re

import pytest
import torch

from support.triton_kernels import SHARED_MEMORY, compiling, interpreting
from sweep.backends import BackendError
from sweep.ops.broadcast_matmul.forms import broadcast_matmul_native, native_tile

kernel = pytest.importorskip("sweep.ops.broadcast_matmul.kernel")

LARGEST, *SMALLER = kernel.TILES
EVERY_TILE = [LARGEST, *(pytest.param(tile, marks=pytest.mark.slow) for tile in SMALLER)]
on_hopper = pytest.mark.skipif(
    torch.cuda.is_available() and torch.cuda.get_device_capability()[0] != 9, reason="needs Hopper"
)


def operands(m, k, n, device="cpu"):
    torch.manual_seed(0)
    return [torch.randn(shape, device=device).bfloat16() for shape in ((m, k), (k, n))]


def assert_is_the_product(y, a, b):
    """Each value is within one rounding to bf16, and the error of a sum in fp32."""
    slack = 4e-6 * a.shape[1]
    torch.testing.assert_close(y.double(), a.double() @ b.double(), rtol=2**-8, atol=slack)


def launched(a, b, tile, multiprocessors):
    """The result, from between two rows that must stay untouched."""
    frame = a.new_full((len(a) + 2, b.shape[1]), torch.nan)
    kernel.launch(a, b, frame[1:-1], tile, multiprocessors)
    assert frame[[0, -1]].isnan().all()
    return frame[1:-1]


@pytest.mark.parametrize("tile", kernel.TILES, ids=lambda tile: tile.name)
@pytest.mark.parametrize("shape", [(1, 8, 8), (300, 136, 264)], ids=str)
def test_every_tile_is_right_at_ragged_edges(monkeypatch, tile, shape):
    monkeypatch.setattr(kernel, "GROUP_ROWS", 256)  # So the last of several groups is short.
    a, b = operands(*shape)
    with interpreting():
        assert_is_the_product(launched(a, b, tile, multiprocessors=4), a, b)


@pytest.mark.parametrize(
    ("size", "tile"), [(256, (64, 64)), (1024, (64, 128)), (2048, (128, 256)), (8192, (128, 256))]
)
def test_small_products_take_small_tiles_to_fill_the_card(size, tile):
    chosen = kernel.tile_for(size, size, 132)
    assert (chosen.rows, chosen.columns) == tile


@functools.cache
def compiled(tile, capability=90):
    a, b = operands(64, 64, 64)
    with compiling(capability) as found:
        kernel.launch(a, b, torch.empty_like(a), tile, 132)
    return found[0]


@pytest.mark.parametrize("tile", EVERY_TILE, ids=lambda tile: tile.name)
def test_operands_come_by_tma_and_go_from_shared_memory_into_wgmma(tile):
    code = compiled(tile)
    sass = code.sass
    opcodes = set(re.findall(r"\*/\s+(?:@\S+\s+)?([A-Z]\w+)", sass))
    assert {"UTMALDG", "HGMMA"} <= opcodes
    # Without these, no value can reach a register from global or from shared memory.
    assert not opcodes & {"LD", "LDG", "LDGSTS", "LDS", "LDSM", "HMMA"}
    # An operand in registers would stand between the result's and the descriptor.
    assert all(re.match(r"\S+ R\d+, gdesc", line) for line in re.findall(r"HGMMA.*", sass))
    assert "WARPGROUP.DEPBAR.LE gsb0, 0x1" in sass, "the products are not pipelined"
    assert code.spilled_bytes == 0


@pytest.mark.parametrize("tile", EVERY_TILE, ids=lambda tile: tile.name)
def test_shared_memory_holds_each_operand_tile_once_a_stage(tile):
    code = compiled(tile)
    left, right = f"{tile.rows}x{kernel.DEPTH}", f"{kernel.DEPTH}x{tile.columns}"
    buffers = dict(re.findall(r"(%\w+) = ttg.local_alloc .*?memdesc<(\w+)xbf16", code.ttgir))
    stages = [f"{tile.stages}x{left}", f"{tile.stages}x{right}"]
    assert list(buffers.values()) == [*stages, f"{tile.rows}x{tile.columns // 2}"]

    owners = dict(re.findall(r"(%\w+) = ttg.memdesc_index (%\w+)", code.ttgir))
    written = re.findall(r"async_tma_copy_global_to_local \S+\[.*?\] (%\w+)", code.ttgir)
    (read,) = re.findall(r"warp_group_dot (%\w+), (%\w+)", code.ttgir)
    for slots in (written, read):
        assert {owners[slot] for slot in slots} == set(list(buffers)[:2])

    stage, barrier = 2 * kernel.DEPTH * (tile.rows + tile.columns), 8
    half_result = tile.rows * tile.columns
    assert code.shared_bytes == tile.stages * (stage + barrier) + half_result <= SHARED_MEMORY[90]


@pytest.mark.slow
@pytest.mark.parametrize("capability", [100, 120])
def test_it_compiles_for_later_cards(capability):
    assert "cp.async.bulk.tensor" in compiled(kernel.TILES[-1], capability).ptx


@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        (*operands(8, 8, 8), BackendError, "needs an NVIDIA GPU"),
        (*operands(8, 8, 12), BackendError, "needs k and n to be multiples of 8"),
        (torch.ones(8, 8), torch.ones(8, 8), ValueError, "must be bf16, not torch.float32"),
        (torch.ones(8, 8), torch.ones(4, 8), ValueError, r"not \[8, 8\] and \[4, 8\]"),
    ],
)
def test_what_it_cannot_take_is_refused_with_the_cause(a, b, error, message):
    with pytest.raises(error, match=message):
        broadcast_matmul_native(a, b)


@pytest.mark.gpu
@on_hopper
@pytest.mark.parametrize("tile", kernel.TILES, ids=lambda tile: tile.name)
def test_every_tile_is_right_on_the_card(tile):
    # Fewer steps than stages, one step a tile, and many tiles a block in several groups.
    for shape in [(1, 8, 8), (77, 72, 40), (3000, 64, 3000), (4500, 520, 2056)]:
        a, b = operands(*shape, "cuda")
        for multiprocessors in (5, 132):
            assert_is_the_product(launched(a, b, tile, multiprocessors), a, b)


@pytest.mark.gpu
@on_hopper
def test_the_op_repeats_to_the_bit_at_a_large_size():
    a, b = operands(4096, 4096, 4096, "cuda")
    first, *others = (broadcast_matmul_native(a, b) for _ in range(8))
    assert_is_the_product(first, a, b)
    assert native_tile(a, b) == LARGEST.name and all(torch.equal(first, y) for y in others)


@pytest.mark.gpu
@on_hopper
@pytest.mark.gpu_memory(gib=24)
def test_the_op_writes_past_2_to_the_31_values():
    a, b = operands(2**16 + 100, 8, 2**15, "cuda")
    assert_is_the_product(broadcast_matmul_native(a, b)[-300:], a[-300:], b)


@pytest.mark.gpu
@on_hopper
def test_the_op_takes_transposed_unaligned_and_empty_operands():
    a, b = operands(72, 40, 56, "cuda")
    unaligned = torch.cat([b.new_zeros(1), b.flatten()])[1:].view_as(b)
    for pair in [(a.T.contiguous().T, unaligned), (a[:0], b), (a[:, :0], b[:0])]:
        assert_is_the_product(broadcast_matmul_native(*pair), *pair)


@pytest.mark.gpu
@on_hopper
def test_the_op_passes_opcheck_and_replays_in_a_graph():
    a, b = operands(200, 128, 264, "cuda")
    torch.library.opcheck(broadcast_matmul_native, (a, b))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = broadcast_matmul_native(a, b)
    a.normal_()
    graph.replay()
    assert_is_the_product(y, a, b)
