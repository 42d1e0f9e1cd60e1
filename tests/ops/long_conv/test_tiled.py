"""native_tiled's passes against float64, on a GPU and on the emulator."""

import math
from typing import NamedTuple

import pytest
import torch

from support.tensor_errors import relative_error, worst_window_error
from sweep.ops.loading import loader
from sweep.ops.long_conv.geometry import Window
from sweep.ops.long_conv.pytorch import convolve_torch
from sweep.ops.long_conv.tiled import convolution as tiled_convolution
from sweep.ops.long_conv.tiled import planning as long_conv_tiled
from sweep.ops.long_conv.tiled.planning import Dtypes, convolve, gradients, plan
from sweep.ops.long_conv.tiled.schedule import LONGEST_COLUMN, LONGEST_ROW, Longest, lengths_up_to

FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
LIMITS = {FP32: 2e-6, FP16: 5e-4, BF16: 3e-3}  # the transforms' error, or one rounding


class Case(NamedTuple):
    extents: tuple[int, ...]
    taps: tuple[int, ...]
    window: Window | None = None  # by default the centred one
    planes: tuple[int, int, int] = (1, 1, 2)  # the batch of u, that of h, and the channels
    longest: Longest = Longest(LONGEST_COLUMN, LONGEST_ROW)
    dtypes: Dtypes = Dtypes(FP32, FP32, FP32)

    def kept(self):
        return self.window or Window(tuple(count // 2 for count in self.taps), self.extents)


SHORT = Longest(48, 24)
# The emulator compiles each length for seconds, so these share four.
QUICK = {
    "one-pass": Case((1000,), (999,), planes=(2, 2, 3)),
    "one-pass-shared-filter": Case((1024,), (513,), Window((0,), (1024,)), (3, 1, 2)),
    "two-factors": Case((1531,), (1500,), None, (2, 1, 3), SHORT),
    "three-factors": Case((73_000,), (37_000,), Window((0,), (73_000,)), (1, 1, 1), SHORT),
    "2d": Case((63, 15), (60, 17), None, (2, 2, 3)),
    "2d-other-window": Case((64, 16), (64, 16), Window((31, 7), (64, 16))),
    "3d": Case((61, 31, 16), (63, 32, 15), None, (1, 1, 1)),
}
WIDER = {
    "one-token": Case((1,), (1,)),
    "axes-of-one": Case((1, 63, 1), (1, 62, 1), planes=(2, 1, 1)),
    "thin": Case((2, 16), (1, 15), planes=(130, 1, 3)),
    "long-first-axis": Case((3001, 16), (3000, 15), None, (1, 1, 1), SHORT),
    "long-last-axis": Case((63, 750), (61, 799), None, (1, 1, 1), SHORT),
    "long-middle-axis": Case((2, 1530, 15), (1, 1500, 16), None, (1, 1, 3), SHORT),
    "one-stage-factors": Case((17, 19, 70), (16, 20, 71), None, (2, 1, 2), Longest(6, 8)),
    "odd-columns": Case((61, 15, 15), (63, 15, 15), None, (1, 1, 1)),
    "16-bit": Case((63, 15), (60, 17), dtypes=Dtypes(BF16, FP16, BF16)),
    "16-bit-into-fp32": Case((1000,), (999,), dtypes=Dtypes(FP16, BF16, FP32)),
    "fp16-result": Case((63, 15), (60, 17), dtypes=Dtypes(FP16, FP32, FP16)),
}
LONG = {
    "16M": Case((2**24,), (2**23,), Window((0,), (2**24,))),
    "ragged-5M": Case((5_000_003,), (4_999_999,)),
    "1024": Case((1024, 1024), (1023, 1023), planes=(2, 1, 3)),
    "4096": Case((4096, 4096), (4095, 4095)),
    "256": Case((256, 256, 256), (255, 255, 255)),
}
# Each length as a folded row, and as a folded column that is the first of two factors.
EVERY_LENGTH = {
    **{
        f"row-{n}": Case((n + 1,), (n,), Window((0,), (n + 1,)), longest=Longest(1, n))
        for n in lengths_up_to(LONGEST_ROW)
    },
    **{
        f"column-{n}": Case((n * 24 + 1,), (n * 24,), Window((0,), (n * 24 + 1,)), longest=longest)
        for n in lengths_up_to(LONGEST_COLUMN)[1:]
        for longest in [Longest(n, 24)]
    },
}


def placed(cases, device, *marks):
    marks = [*marks, pytest.mark.gpu] if device == "cuda" else marks
    return [
        pytest.param(device, case, marks=marks, id=f"{n}-{device}") for n, case in cases.items()
    ]


BOTH = [pytest.param("cuda", marks=pytest.mark.gpu), "cpu"]


def shorten_transforms(patch, longest):
    """So that small sizes take many passes."""
    real = long_conv_tiled._longest
    patch.setattr(
        long_conv_tiled, "_longest", lambda *card: Longest(*map(min, longest, real(*card)))
    )


@pytest.fixture(scope="module")
def built():
    """Compiles side by side what the cases would compile one by one."""
    binaries = []
    for case in (QUICK | WIDER | LONG).values():
        with pytest.MonkeyPatch.context() as patch:
            shorten_transforms(patch, case.longest)
            shapes = (case.extents, case.taps, case.taps)
            for backward in (False, True):
                settings = (case.kept(), case.dtypes, torch.device("cuda"), backward)
                binaries += plan(*shapes, *settings).binaries
    loader.load_together(binaries)


@pytest.fixture
def device(request):
    request.getfixturevalue("emulator" if request.param == "cpu" else "built")
    torch.manual_seed(0)
    yield request.param
    long_conv_tiled._loaded.cache_clear()


def operands(case, device):
    batch, filters, channels = case.planes
    u = torch.randn(batch, channels, *case.extents, device=device).to(case.dtypes.signal)
    h = torch.randn(filters, channels, *case.taps, device=device) / math.prod(case.taps) ** 0.5
    shortcut = torch.rand(channels, device=device) + 0.5  # It keeps a causal start from being tiny.
    return u, h.to(case.dtypes.filter), shortcut


def in_float64(u, h, shortcut, window):
    shortcut = None if shortcut is None else shortcut.double()
    return convolve_torch(u.double(), h.double(), shortcut, window, torch.float64)


@pytest.mark.parametrize(
    ("device", "case"),
    [
        *placed(QUICK, "cpu"),
        *placed(WIDER | EVERY_LENGTH, "cpu", pytest.mark.slow),
        *placed(QUICK | WIDER | LONG, "cuda"),
        *placed(EVERY_LENGTH, "cuda", pytest.mark.slow),
    ],
    indirect=["device"],
)
def test_it_matches_float64_in_every_window(device, case, monkeypatch):
    shorten_transforms(monkeypatch, case.longest)
    inputs = operands(case, device)
    y = convolve(*inputs, case.kept(), case.dtypes.result)
    assert y.dtype == case.dtypes.result and y.is_contiguous()
    reference = in_float64(*inputs, case.kept())
    assert worst_window_error(y.movedim(1, -1), reference.movedim(1, -1)) < LIMITS[y.dtype]


@pytest.mark.parametrize(
    ("device", "case"),
    [
        *placed({name: QUICK[name] for name in ("one-pass-shared-filter", "2d")}, "cpu"),
        *placed(QUICK | WIDER | EVERY_LENGTH, "cpu", pytest.mark.slow),
        *placed(QUICK | WIDER | LONG, "cuda"),
        *placed(EVERY_LENGTH, "cuda", pytest.mark.slow),
    ],
    indirect=["device"],
)
@pytest.mark.parametrize("least_points", [1, 6144], ids=["one-group", "several"])
def test_its_gradients_match_float64(device, case, least_points, monkeypatch):
    shorten_transforms(monkeypatch, case.longest)
    monkeypatch.setattr(tiled_convolution, "_LEAST_POINTS", least_points)
    inputs = operands(case, device)
    grad = torch.randn_like(inputs[0]).to(case.dtypes.result)
    found = gradients(grad, *inputs, case.kept(), [True] * 3)
    wide = [part.double().requires_grad_() for part in inputs]
    exact = torch.autograd.grad(in_float64(*wide, case.kept()), wide, grad.double())
    for got, wanted, room in zip(found, exact, (1, 1, 5), strict=True):
        # A transform's error follows all the sums that it holds. The shortcut's can be far smaller.
        assert relative_error(got, wanted) < room * LIMITS[got.dtype]


@pytest.mark.parametrize("device", BOTH, indirect=True)
@pytest.mark.parametrize("filters", [1, 2])
def test_channels_in_several_groups_give_the_same_result(device, filters, monkeypatch):
    case = QUICK["2d"]._replace(planes=(2, filters, 5))
    inputs = operands(case, device)

    def results():
        y = convolve(*inputs, case.kept(), FP32)
        return y, *gradients(y, *inputs, case.kept(), [True] * 3)

    whole = results()
    monkeypatch.setattr(tiled_convolution, "GROUP_BYTES", 30_000)  # two channels
    assert all(map(torch.equal, results(), whole))


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_a_nan_stays_in_its_channel_and_sample(device):
    case = QUICK["2d"]
    u, h, shortcut = operands(case, device)
    u[1, 1, 5, 5] = torch.nan
    spoilt = convolve(u, h, shortcut, case.kept(), FP32).isnan().flatten(2).any(2)
    assert spoilt.nonzero().tolist() == [[1, 1]]


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_operands_may_be_strided_float64_or_start_anywhere(device):
    case = QUICK["2d"]
    u, h, shortcut = operands(case, device)
    shifted = torch.cat([u.new_zeros(1), u.flatten()])[1:].view(u.shape)
    y = convolve(
        shifted, h.mT.contiguous().mT.double(), shortcut.half(), case.kept(), torch.float64
    )
    assert y.dtype == torch.float64
    assert relative_error(y, in_float64(u, h, shortcut.half(), case.kept())) < LIMITS[FP32]


def test_the_result_does_not_depend_on_the_order_of_threads(emulator):
    case = QUICK["2d"]
    inputs = operands(case, "cpu")
    rising = convolve(*inputs, case.kept(), FP32)
    emulator.configure(reverse=True)
    assert torch.equal(convolve(*inputs, case.kept(), FP32), rising)


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_an_op_refuses_operands_that_its_kernel_would_overrun(device):
    case = QUICK["2d-other-window"]
    shapes = (case.extents, case.taps, case.taps)
    rows, columns, *_ = plan(*shapes, case.kept(), case.dtypes, torch.device(device)).binaries
    invert = loader.op(columns[0], "invert_columns", columns[1])
    multiply = loader.op(rows[0], "multiply_rows", rows[1])
    outer, inner = (torch.zeros(s, device=device) for s in [(1, 2, 64, 16), (1, 2, 1, 48, 16, 2)])
    spectrum = torch.zeros(1, 2, 48, 24, 2, device=device)
    for op, arguments, complaint in [
        (invert, (outer, inner, 1, 16, 0), "lacks some of the planes"),
        (invert, (outer, inner, 0, 16, 33 * 16), "reaches past the transform"),
        (invert, (outer.half(), inner, 0, 16, 0), "dtype that this op was compiled for"),
        (invert, (outer, inner, 0, 16, 1), "columns in aligned groups of 2"),
        (invert, (outer.mT, inner, 0, 16, 0), "must be contiguous"),
        (multiply, (inner.clone(), inner, inner, 48, 0), "rows must have 24 points"),
        (multiply, (inner.clone(), inner, spectrum[:, :1], 48, 0), "the signal's channels"),
        (multiply, (inner.clone(), inner, spectrum, 48, 9), "reaches past the transform"),
    ]:
        with pytest.raises(RuntimeError, match=complaint):
            op(*arguments)


@pytest.mark.gpu
@pytest.mark.gpu_memory(gib=48)
def test_offsets_past_2_to_the_31_are_right():
    for case in (QUICK["one-pass"], QUICK["2d"]):
        case = case._replace(planes=(2**31 // math.prod(case.extents) + 99, 1, 1))
        u, h, shortcut = operands(case, "cuda")
        last = convolve(u, h, shortcut, case.kept(), FP32)[-1:].clone()
        assert relative_error(last, in_float64(u[-1:], h, shortcut, case.kept())) < LIMITS[FP32]
        del u
        torch.cuda.empty_cache()
