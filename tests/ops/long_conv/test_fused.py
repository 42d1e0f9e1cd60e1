"""fftconv's backend `native_fused`, on the emulator, or on a GPU if there is one."""

import itertools
import math
from typing import NamedTuple

import pytest
import torch

from support.tensor_errors import relative_error
from sweep.backends import choose_backend
from sweep.backends.shared.fused_tile import SIZES_1D, SIZES_2D, Tile
from sweep.core.device import Device
from sweep.ops import fftconv
from sweep.ops.loading import loader
from sweep.ops.long_conv.fused import tile_constants

FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
LIMITS = {FP32: 4e-7, FP16: 4e-4, BF16: 3e-3}


class Case(NamedTuple):
    extents: tuple[int, ...]
    taps: tuple[int, ...]
    causal: bool = False
    dtype: torch.dtype = FP32
    filter_dtype: torch.dtype | None = None

    def __str__(self):
        return f"{self.extents}*{self.taps}-{str(self.dtype)[6:]}".replace(" ", "")

    def tile(self):
        reaches = [count - 1 if self.causal else count // 2 for count in self.taps]
        least = [r + min(reach, r - 1) for r, reach in zip(self.extents, reaches, strict=True)]
        return Tile.holding(self.extents, least)


# Each tile and dtype is a binary of its own, so the quick cases share two.
OBLONG = Case((13, 29), (18, 31))
SHORT = Case((512,), (256,), causal=True, dtype=BF16)
QUICK = [
    OBLONG,
    Case((15, 26), (19, 44)),
    Case((9, 25), (40, 32)),
    SHORT,
    Case((512,), (511,), dtype=BF16),
]
# Its backward pass stages each signal in shared memory, where the card has room.
STAGED = Case((16384,), (16384,), causal=True, dtype=BF16)
LARGE = [
    Case((64, 64), (127, 127)),
    Case((64, 64), (63, 63), dtype=BF16),
    Case((32, 32), (63, 63), dtype=FP16),
    Case((1, 7), (1, 2), dtype=BF16, filter_dtype=FP32),
    Case((4001,), (4001,), causal=True),
    Case((8192,), (8192,), causal=True, dtype=BF16),
    Case((16001,), (16001,), causal=True),
    STAGED,
    Case((16384,), (16383,)),
    Case((12288,), (12288,), causal=True, dtype=FP16),
]


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(0)
    if request.param == "cuda":
        build_side_by_side([*QUICK, *LARGE])
        return "cuda"
    request.getfixturevalue("emulator").configure(multiprocessors=1)
    return "cpu"


def build_side_by_side(cases):
    def constants(case):
        exact = case.extents == case.tile().live
        dtypes = case.dtype, case.filter_dtype or case.dtype
        return tile_constants(case.tile(), exact, *dtypes, torch.device("cuda"))

    loader.load("long_conv/fused", *map(constants, cases))


def operands(case, device, batch=3, channels=5, filters=1):
    u = torch.randn(batch, channels, *case.extents, device=device, dtype=case.dtype)
    h = torch.randn(filters, channels, *case.taps, device=device) / math.prod(case.taps) ** 0.5
    weights = (h, torch.randn(channels, device=device))
    narrow = [weight.to(case.filter_dtype or case.dtype) for weight in weights]
    return [part.requires_grad_() for part in (u, *narrow)]


def assert_right(inputs, causal=False, grad=None):
    y = fftconv(*inputs, causal=causal, backend="native_fused")
    wide = [part.detach().double().requires_grad_(part.requires_grad) for part in inputs]
    exact = fftconv(*wide, causal=causal, backend="torch_fft")
    assert y.dtype == inputs[0].dtype
    assert relative_error(y, exact) < LIMITS[y.dtype]

    grad = torch.randn_like(y) if grad is None else grad
    y.backward(grad)
    exact.backward(grad.double())
    for name, part, reference in zip(("u", "h", "shortcut"), inputs, wide, strict=False):
        if part.requires_grad:
            # A transform's error follows all the sums that it holds. These few can be far smaller.
            limit = LIMITS[part.dtype] * (5 if name == "shortcut" else 1)
            assert relative_error(part.grad, reference.grad) < limit, name


@pytest.mark.parametrize("case", QUICK, ids=str)
@pytest.mark.parametrize("filters", [1, 3], ids=["shared", "per_sample"])
def test_result_and_gradients_match_float64(device, case, filters):
    assert_right(operands(case, device, filters=filters), case.causal)


@pytest.mark.parametrize("case", LARGE, ids=str)
@pytest.mark.parametrize(
    "device",
    [pytest.param("emulated", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)],
    indirect=True,
)
def test_the_largest_tiles_and_each_dtype(device, case):
    sizes = {"batch": 8, "channels": 768} if device == "cuda" else {}
    assert_right(operands(case, device, **sizes), case.causal)


@pytest.mark.parametrize("case", [OBLONG, SHORT], ids=str)
@pytest.mark.parametrize(("batch", "channels"), [(1, 3), (7, 3), (2, 9)])
def test_any_batch_is_cut_into_groups_and_summed_again(device, case, batch, channels):
    assert_right(operands(case, device, batch, channels), case.causal)


@pytest.mark.parametrize("frozen", [(0,), (1,), (2,), (0, 1), (1, 2)], ids=str)
def test_only_some_gradients_may_be_wanted(device, frozen):
    inputs = operands(OBLONG, device)
    for index in frozen:
        inputs[index].requires_grad_(False)
    assert_right(inputs)


def test_the_gradients_can_be_differentiated_in_turn(device):
    inputs = operands(OBLONG, device)

    def penalty_gradients(backend):
        y = fftconv(*inputs, backend=backend)
        slopes = torch.autograd.grad(y.square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), inputs)

    found, expected = penalty_gradients("native_fused"), penalty_gradients("torch_fft")
    assert max(map(relative_error, found, expected)) < 1e-5


def test_a_shortcut_may_have_a_dtype_of_its_own(device):
    u, h, shortcut = operands(OBLONG, device)
    assert_right([u, h, shortcut.detach().half().requires_grad_()])


def shifted(tensor):
    return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view_as(tensor)


def test_operands_may_have_any_strides_and_alignment(device):
    u, h, _ = (part.detach() for part in operands(OBLONG, device))
    last = h.contiguous(memory_format=torch.channels_last)
    assert_right([shifted(u).requires_grad_(), last.requires_grad_()], grad=u[:1].expand_as(u))


def test_staged_signals_may_have_any_alignment(device):
    u, h, _ = operands(STAGED, device, batch=2, channels=1)
    grad = shifted(torch.randn_like(u))
    assert_right([shifted(u.detach()).requires_grad_(), h], causal=True, grad=grad)


@pytest.mark.slow
def test_a_card_without_room_to_stage_signals_loads_them_directly(emulator):
    emulator.configure(capability=(8, 0), multiprocessors=1)
    assert_right(operands(STAGED, "cpu", batch=2, channels=1), causal=True)


@pytest.mark.parametrize("case", [OBLONG, SHORT], ids=str)
def test_a_nan_stays_in_its_own_channel_and_sample(device, case):
    u, h, _ = (part.detach() for part in operands(case, device))
    u[1, 2].view(-1)[0] = torch.nan
    y = fftconv(u, h, causal=case.causal, backend="native_fused")
    assert y.isnan().flatten(2).any(2).nonzero().tolist() == [[1, 2]]


def test_the_order_of_threads_changes_no_bit(emulator):
    inputs, results = operands(OBLONG, "cpu"), []
    for reverse in (False, True):
        emulator.configure(multiprocessors=1, reverse=reverse)
        y = fftconv(*inputs, backend="native_fused")
        results.append([y, *torch.autograd.grad(y, inputs, y)])
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize(
    ("capability", "resolution", "grid", "backward", "reason"),
    [
        ((9, 0), 64, "double", True, None),
        ((10, 0), 65, "single", False, "at most 64 tokens an axis"),
        ((8, 0), 64, "single", True, None),
        ((8, 0), 64, "double", True, "shared memory"),
        ((12, 0), 64, "double", False, None),
        ((12, 0), 64, "single", True, "shared memory"),
        ((12, 0), 32, "double", True, None),
    ],
)
def test_a_tile_that_the_card_cannot_hold_is_unsupported(
    capability, resolution, grid, backward, reason
):
    params = {"dtype": "bf16", "data_dim": 2, "resolution": resolution, "seq_len": resolution**2}
    params |= {"grid": grid, "backward": backward}
    card = Device("cuda", "card", 80, capability)
    found = choose_backend("fftconv", "native_fused", params, card, lambda _: None)
    assert found.status == (reason and "unsupported")
    assert (reason or "") in found.detail


@pytest.mark.slow
@pytest.mark.parametrize(
    "padded",
    [*zip(SIZES_2D, reversed(SIZES_2D), strict=True), *itertools.product(SIZES_1D)],
    ids=str,
)
def test_every_size_is_right_within_the_shared_memory_that_the_limits_count(emulator, padded):
    extents = tuple(
        min(64, size * 2 // 3) if len(padded) == 2 else size * 2 // 3 for size in padded
    )
    case = Case(extents, tuple(2 * (size - r) for size, r in zip(padded, extents, strict=True)))
    assert case.tile().padded == padded
    emulator.configure(multiprocessors=1, shared_bytes=case.tile().shared_bytes(backward=True))
    assert_right(operands(case, "cpu"))


@pytest.mark.gpu
@pytest.mark.gpu_memory(gib=24)
def test_the_last_sample_is_right_past_2_31_elements():
    case = LARGE[1]
    u, h, shortcut = operands(case, "cuda", batch=2**19 // 200 + 1, channels=200)
    y = fftconv(u, h, shortcut, backend="native_fused")
    (grad_u,) = torch.autograd.grad(y, u, u.detach())
    last = u[-1:].detach().double().requires_grad_()
    exact = fftconv(last, h.double(), shortcut.double(), backend="torch_fft")
    assert relative_error(y[-1:], exact) < LIMITS[BF16]
    assert relative_error(grad_u[-1:], *torch.autograd.grad(exact, last, last)) < LIMITS[BF16]


@pytest.mark.gpu
def test_a_cuda_graph_replays_it_on_new_values():
    u, h, shortcut = (part.detach() for part in operands(OBLONG, "cuda"))
    fftconv(u, h, shortcut, backend="native_fused")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = fftconv(u, h, shortcut, backend="native_fused")
    u.normal_()
    graph.replay()
    assert torch.equal(y, fftconv(u, h, shortcut, backend="native_fused"))
