"""The op on a CPU, and its kernels both in the emulator and on a GPU."""

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from sweep.backends import BackendError
from sweep.ops.loading import loader
from sweep.ops.low_precision.gemm import (
    E4M3,
    fp8_linear,
    fp8_linear_native,
    native_tiles,
    scaled_mm,
)

gpu = pytest.mark.gpu


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=gpu)])
def device(request):
    """Where `native` runs."""
    if request.param == "emulated":
        request.getfixturevalue("emulator")
    loader.load("low_precision/gemm")
    return "cuda" if request.param == "cuda" else "cpu"


def operands(m, k, n, device="cpu"):
    generator = torch.Generator(device).manual_seed(m + k + n)
    values = (torch.randn(rows, k, generator=generator, device=device) for rows in (m, n))
    return [part.mul_(0.25).to(E4M3) for part in values]


def exact(x, w, alpha=1.0):
    return alpha * x.double() @ w.double().T


def assert_rounded(y, expected):
    """Each value is as near as bf16 allows, but for the error of a sum in fp32."""
    assert y.dtype == torch.bfloat16
    slack = 1e-5 * float(expected.abs().max()) if expected.numel() else 0
    torch.testing.assert_close(y.double(), expected, rtol=2**-8, atol=slack)


def poisoned(m, n, device):
    return torch.full((m, n), torch.nan, dtype=torch.bfloat16, device=device)


def assert_tiles_agree(m, k, n, device, kind=""):
    x, w = operands(m, k, n, device)
    expected = exact(x, w, 0.75)
    tiles = [tile for tile in native_tiles(x, w) if tile.startswith(kind)]
    assert tiles
    for tile in tiles:
        try:
            assert_rounded(fp8_linear_native(x, w, 0.75, poisoned(m, n, device), tile), expected)
        except AssertionError as error:
            pytest.fail(f"{tile}: {error}")


@pytest.mark.parametrize("shape", [(1, 64, 32), (5, 33, 7), (0, 16, 4), (3, 0, 4)], ids=str)
def test_the_torch_backend_is_the_rounded_product(shape):
    x, w = operands(*shape)
    assert_rounded(fp8_linear(x, w, alpha=0.3), exact(x, w, 0.3))
    out = poisoned(shape[0], shape[2], "cpu")
    assert fp8_linear(x, w, out=out) is out
    assert_rounded(out, exact(x, w))


def test_autocast_to_fp16_does_not_overflow_the_sums():
    x = torch.full((2, 16), 448.0).to(E4M3)
    with torch.autocast("cpu", torch.float16):
        assert_rounded(fp8_linear(x, x), exact(x, x))


def test_scaled_mm_is_given_the_layout_and_scales_that_it_needs():
    x, w = operands(3, 32, 16)
    y = scaled_mm(x, w.T.contiguous().T, torch.tensor(0.5), torch.tensor(1.0))
    assert_rounded(y, exact(x, w, 0.5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.zeros(2, 16)}, "x must be torch.float8_e4m3fn, not torch.float32"),
        ({"w": torch.zeros(4, 16, dtype=torch.float8_e5m2)}, "w must be .* not torch.float8_e5m2"),
        ({"x": torch.zeros(16, dtype=E4M3)}, r"x must be \[M, K\], not \[16\]"),
        ({"w": torch.zeros(16, 4, dtype=E4M3)}, r"w must be \[N, 16\], not \[16, 4\]"),
        ({"w": torch.zeros(4, 16, dtype=E4M3, device="meta")}, "w is on meta, but x is on cpu"),
        ({"out": torch.zeros(2, 4)}, "out must be torch.bfloat16, not torch.float32"),
        ({"out": poisoned(4, 2, "cpu")}, r"out must be \[2, 4\], not \[4, 2\]"),
        ({"out": poisoned(2, 4, "meta")}, "out is on meta, but x is on cpu"),
        ({"w": None}, "w must be a tensor, not NoneType"),
        ({"alpha": torch.ones(())}, "alpha must be a number, not Tensor"),
        ({"alpha": None}, "alpha must be a number"),
        ({"backend": "nativ"}, "no backend 'nativ'"),
    ],
)
def test_bad_input_is_named(change, message):
    x, w = operands(2, 16, 4)
    with pytest.raises(ValueError, match=message):
        fp8_linear(**{"x": x, "w": w} | change)


def test_native_does_not_fall_back_on_a_cpu():
    with pytest.raises(BackendError, match="needs an NVIDIA GPU"):
        fp8_linear(*operands(1, 16, 4), backend="native")


@pytest.mark.parametrize("shape", [(35, 208, 67), (32, 128, 64)], ids=["ragged", "whole"])
def test_every_tile_is_right_with_and_without_edges(device, shape):
    assert_tiles_agree(*shape, device)


@pytest.mark.parametrize("shape", [(1, 16, 1), (1, 1040, 35), (1, 4112, 5), (1, 17424, 2)], ids=str)
def test_every_gemv_is_right_however_its_warps_share_the_rows(device, shape):
    assert_tiles_agree(*shape, device, "gemv")


def test_the_ring_is_right_when_it_wraps_round(device):
    x, w = operands(9, 4112, 18, device)
    for tile in ("mma_m16n32b16_w8d2", "mma_m32n64b16_w8d1"):
        assert_rounded(fp8_linear_native(x, w, tile=tile), exact(x, w))


@pytest.mark.slow
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [(1, 9232, 70), (33, 5136, 66), (64, 512, 128)], ids=str)
def test_every_tile_is_right_in_either_order_of_threads(emulator, shape, reverse):
    emulator.configure(reverse=reverse, multiprocessors=2)
    loader.load("low_precision/gemm")
    assert_tiles_agree(*shape, "cpu")


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 77, 5), (17, 530, 18), (0, 16, 4), (3, 0, 4), (1, 0, 3), (2, 16, 0)]
)
def test_native_takes_any_shape(device, shape):
    x, w = operands(*shape, device)
    assert_rounded(fp8_linear(x, w, alpha=-2, backend="native"), exact(x, w, -2))


def test_whole_tiles_may_go_to_an_odd_address(device):
    x, w = operands(8, 128, 16, device)
    out = poisoned(1, 1 + 8 * 16, device)[0, 1:].view(8, 16)
    assert_rounded(fp8_linear_native(x, w, out=out, tile="mma_m8n16b16_w8d4"), exact(x, w))


def test_native_takes_misaligned_and_strided_views(device):
    x, w = operands(3, 32, 6, device)
    shifted = x.new_empty(1 + x.numel())[1:].view_as(x).copy_(x)
    assert native_tiles(shifted, w)[0].startswith("bytewise")
    assert_rounded(fp8_linear(shifted, w.T.contiguous().T, backend="native"), exact(x, w))
    odd, strided = poisoned(1, 19, device)[0, 1:].view(3, 6), poisoned(6, 3, device).T
    for out in (odd, strided):
        assert fp8_linear(x, w, out=out, backend="native") is out
        assert_rounded(out, exact(x, w))


@pytest.mark.parametrize("m", [1, 3])
def test_every_e4m3_value_counts_exactly_and_a_nan_spoils_only_its_own_sums(device, m):
    w = torch.arange(256, device=device).to(torch.uint8).view(E4M3).float()
    w = (w[:, None] * torch.eye(16, device=device).repeat(16, 1)).to(E4M3)
    x = torch.full((m, 16), 448.0, device=device).to(E4M3)
    y = fp8_linear(x, w, backend="native")
    torch.testing.assert_close(y, exact(x, w).bfloat16(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("shape", "tile"),
    [
        ((1, 4096, 2048), "gemv_w4"),
        ((4, 4096, 2048), "mma_m8n16b16_w8d4"),
        ((16, 4096, 4096), "mma_m16n32b16_w8d2"),
        ((32, 4096, 8192), "mma_m32n64b16_w8d1"),
        ((64, 512, 1024), "mma_m16n32b16_w4d3"),
        ((1, 4095, 2048), "bytewise_m16n16b16_w4d1"),
    ],
    ids=str,
)
@pytest.mark.parametrize("capability", [(9, 0), (12, 0)], ids=str)
def test_the_tile_follows_the_shape(emulator, capability, shape, tile):
    emulator.configure(capability=capability)
    loader.load("low_precision/gemm")
    m, k, n = shape
    x, w = (torch.empty(rows, k, dtype=torch.uint8).view(E4M3) for rows in (m, n))
    assert native_tiles(x, w)[0] == tile


def test_the_registered_op_refuses_what_its_kernels_cannot_take(device):
    x, w = operands(2, 32, 4, device)
    out, op = poisoned(2, 4, device), torch.ops.seqsweep.fp8_linear
    for arguments, message in [
        ((out, x, w, 1.0, "gemv_w8"), "no tile gemv_w8 for these operands"),
        ((out, x.float(), w, 1.0, None), "x must be e4m3"),
        ((out, x, w[:, ::2], 1.0, None), "w must be a contiguous matrix"),
        ((out, x, w.view(8, 16), 1.0, None), "differ in k"),
        ((out[:1], x, w, 1.0, None), r"out must be \[2, 4\]"),
        ((out.half(), x, w, 1.0, None), "out must be contiguous bf16"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            op(*arguments)


def test_native_refuses_to_drop_a_gradient(device):
    x, w = operands(2, 16, 4, device)
    with pytest.raises(BackendError, match="no backward pass"):
        fp8_linear(x, w.requires_grad_(), backend="native")


def test_one_compiled_graph_serves_every_m(device):
    def twice(x, w, out):
        fp8_linear(x, w, alpha=0.5, out=out, backend="native")
        return fp8_linear(x, w, backend="native")

    compiler = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(twice, backend=compiler, fullgraph=True, dynamic=True)
    for m, stance in ((3, "default"), (20, "fail_on_recompile")):
        x, w = operands(m, 32, 6, device)
        out = poisoned(m, 6, device)
        with torch.compiler.set_stance(stance):
            assert_rounded(compiled(x, w, out), exact(x, w))
        assert_rounded(out, exact(x, w, 0.5))


def test_the_registered_op_passes_opcheck(device, monkeypatch):
    allclose = torch.allclose  # opcheck looks for changed inputs with it, and it takes no fp8.
    monkeypatch.setattr(
        torch, "allclose", lambda a, b, **how: allclose(a.float(), b.float(), **how)
    )
    arguments = (poisoned(2, 4, device).zero_(), *operands(2, 32, 4, device), 0.5, None)
    torch.library.opcheck(torch.ops.seqsweep.fp8_linear.default, arguments)


@gpu
@pytest.mark.parametrize("m", [1, 2, 16, 31, 64, 200])
@pytest.mark.parametrize(("k", "n"), [(512, 1024), (4096, 8192), (11024, 4099)])
def test_every_tile_is_right_at_full_size(m, k, n):
    loader.load("low_precision/gemm")
    assert_tiles_agree(m, k, n, "cuda")


@gpu
def test_every_tile_is_right_with_more_tiles_than_an_axis_of_the_grid_holds():
    loader.load("low_precision/gemm")
    assert_tiles_agree(2, 16, 2**22 + 70, "cuda")


@gpu
@pytest.mark.parametrize("m", [1, 8])
def test_weights_past_4_gib_are_reached(m):
    x, last = operands(m, 4096, 64, "cuda")
    w = torch.zeros(2**20 + 64, 4096, dtype=torch.uint8, device="cuda").view(E4M3)
    w[-64:] = last
    y = fp8_linear(x, w, backend="native")
    assert_rounded(y[:, -64:], exact(x, last))
    assert not y[:, :-64].any()


@gpu
@pytest.mark.parametrize("m", [1, 16])
def test_a_graph_of_dependent_calls_replays_to_the_same_bits(m):
    """Each launch overlaps the kernel that writes its input, and must still wait for it."""
    x, w = operands(m, 4096, 4096, "cuda")

    def chain(wait):
        y = x
        for _ in range(8):
            y = fp8_linear(y, w, alpha=1 / 16, backend="native").to(E4M3)
            wait()
        return y.view(torch.uint8)

    chain(torch.cuda.synchronize)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = chain(lambda: None)
    for _ in range(20):
        x.copy_(torch.randn(m, 4096, device="cuda"))
        graph.replay()
        assert torch.equal(replayed, chain(torch.cuda.synchronize))


@gpu
def test_auto_is_native_on_a_card_unless_a_gradient_is_needed():
    x, w = operands(3, 64, 32, "cuda")
    with profile(activities=[ProfilerActivity.CPU]) as run:
        assert_rounded(fp8_linear(x, w), exact(x, w))
    assert "seqsweep::fp8_linear" in {event.name for event in run.events()}
    assert fp8_linear(x, w.requires_grad_()).requires_grad


@gpu
def test_scaled_mm_applies_alpha():
    x, w = operands(16, 512, 64, "cuda")
    y = fp8_linear(x, w, alpha=0.5, backend="scaled_mm")
    torch.testing.assert_close(y.double(), exact(x, w, 0.5), rtol=2e-2, atol=2e-2)


def test_a_backward_pass_notices_that_out_was_overwritten(device):
    out = torch.ones(2, 8, dtype=torch.bfloat16, device=device)
    loss = (out * torch.ones_like(out, requires_grad=True)).sum()
    fp8_linear_native(*operands(2, 16, 8, device), out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
