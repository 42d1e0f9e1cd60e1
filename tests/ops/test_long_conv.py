import itertools

import pytest
import torch

from support.tensor_errors import relative_error, worst_window_error
from sweep.ops import fftconv
from sweep.ops.geometry import smooth_size, transform_shape
from sweep.ops.selection import BackendError

BACKENDS = [("cpu", "torch_fft"), pytest.param("cuda", "native_cufft", marks=pytest.mark.gpu)]
SHAPES = [
    ((17,), (17,), False),
    ((16,), (8,), False),
    ((9,), (17,), False),
    ((5,), (40,), False),
    ((1,), (1,), False),
    ((17,), (8,), True),
    ((17,), (17,), True),
    ((5,), (40,), True),
    ((6, 9), (5, 4), False),
    ((5, 1), (9, 3), False),
    ((4, 5, 3), (3, 4, 5), False),
]


def direct_convolution(u, h, shortcut, causal):
    """The definition: every tap's product, summed into the full result, which is then cropped."""
    u, h = u.double(), h.double()
    extents, taps = u.shape[2:], h.shape[2:]
    full = u.new_zeros(*u.shape[:2], *(r + k - 1 for r, k in zip(extents, taps, strict=True)))
    for tap in itertools.product(*map(range, taps)):
        window = [slice(t, t + r) for t, r in zip(tap, extents, strict=True)]
        full[(..., *window)] += u * h[(..., *(slice(t, t + 1) for t in tap))]
    starts = [0 if causal else k // 2 for k in taps]
    y = full[(..., *(slice(s, s + r) for s, r in zip(starts, extents, strict=True)))]
    return y + u * shortcut.double().view(-1, *[1] * len(taps))


@pytest.mark.parametrize(("device", "backend"), BACKENDS)
@pytest.mark.parametrize(("extents", "taps", "causal"), SHAPES)
@pytest.mark.parametrize(("channels", "filters"), [(4, 1), (3, 2), (1, 1)])
def test_a_white_noise_filter_gives_the_cropped_linear_convolution(
    device, backend, extents, taps, causal, channels, filters
):
    u = torch.randn(2, *extents, channels, device=device).movedim(-1, 1)
    h = torch.randn(filters, channels, *taps, device=device)
    shortcut = torch.randn(channels, device=device)
    y = fftconv(u, h, shortcut, causal=causal, backend=backend)
    assert relative_error(y, direct_convolution(u, h, shortcut, causal)) < 1e-5


@pytest.mark.gpu
@pytest.mark.parametrize("extents", [(2**22 + 5,), (1500, 2000), (120, 130, 140)])
def test_native_cufft_matches_float64_in_every_window_of_a_large_input(extents):
    u, h = torch.randn(2, 1, 4, *extents, device="cuda")
    y = fftconv(u, h, backend="native_cufft")
    reference = fftconv(u.double(), h.double())
    assert worst_window_error(y.movedim(1, -1), reference.movedim(1, -1)) < 1e-5


@pytest.mark.parametrize(("device", "backend"), BACKENDS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_result_has_the_inputs_dtype(device, backend, dtype):
    u, h = torch.randn(2, 3, 20, device=device).to(dtype), torch.randn(1, 3, 7, device=device)
    y = fftconv(u, h, backend=backend)
    assert y.dtype == dtype
    assert relative_error(y, direct_convolution(u, h, h.new_zeros(3), False)) < 5e-3


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_gradients_reach_the_input_the_filter_and_the_shortcut(device):
    shapes = [(2, 2, 4, 3), (1, 2, 3, 2), (2,)]
    operands = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    got = torch.autograd.grad(fftconv(*operands).square().sum(), operands)
    expected = torch.autograd.grad(direct_convolution(*operands, False).square().sum(), operands)
    assert max(map(relative_error, got, expected)) < 1e-5


@pytest.mark.parametrize(
    ("u", "h", "options", "message"),
    [
        ((3, 8), (3, 8), {}, r"u must be \[B, C, \*R\]"),
        ((2, 3, 0), (1, 3, 4), {}, "no size 0"),
        ((2, 3, 8), (3, 8), {}, r"h must be \[1 or 2, 3, \*K\]"),
        ((2, 3, 8), (1, 1, 8), {}, "h must be"),
        ((2, 3, 8), (4, 3, 8), {}, "h must be"),
        ((2, 3, 8), (1, 3, 8), {"shortcut": torch.ones(1)}, r"shortcut must be \[3\]"),
        ((2, 3, 8), (1, 3, 8), {"shortcut": torch.ones(3, dtype=torch.int64)}, "floating point"),
        ((2, 3, 8, 8), (1, 3, 8, 8), {"causal": True}, "causal=True is for 1D"),
        ((2, 3, 8), (1, 3, 8), {"backend": "torch_ftt"}, "Did you mean torch_fft"),
    ],
)
def test_bad_operands_are_named(u, h, options, message):
    with pytest.raises(ValueError, match=message):
        fftconv(torch.ones(u), torch.ones(h), **options)


def test_a_backend_named_directly_does_not_fall_back():
    with pytest.raises(BackendError, match="native_cufft: needs an NVIDIA GPU"):
        fftconv(torch.ones(1, 1, 4), torch.ones(1, 1, 4), backend="native_cufft")


def test_a_transform_has_the_smallest_even_smooth_size():
    exponents = itertools.product(range(1, 12), range(7), range(5))
    smooth = sorted(2**a * 3**b * 5**c for a, b, c in exponents)
    for least in range(1, 1200):
        assert smooth_size(least) == next(size for size in smooth if size >= least)
    assert transform_shape((4096, 256), (4095, 255), causal=False) == (6144, 384)
