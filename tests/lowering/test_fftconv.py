import functools

import pytest
import torch
from torch.fft import irfft, irfft2, rfft, rfft2

from support.lowering import assert_agrees, counting, lowered, with_a_kernel
from sweep.core.device import Device
from sweep.layers import Hyena
from sweep.ops.dispatch import selection
from sweep.ops.long_conv.pytorch import fftconv_torch

U, H = (2, 3, 8, 9), (1, 3, 5, 6)
SLOW = pytest.mark.slow


@pytest.fixture
def signals():
    with with_a_kernel() as signals:
        yield signals


@pytest.fixture
def peer():
    return pytest.importorskip("nvsubquadratic.ops.fftconv")


def operands(*shapes, dtype=torch.float32, train=True):
    torch.manual_seed(0)
    return [torch.randn(shape).to(dtype).requires_grad_(train) for shape in shapes]


def chain(u, h, size=(10, 12), top=2, left=3, **norm):
    """For U and H, at the least size."""
    y = irfft2(rfft2(u, size, **norm) * rfft2(h, size, **norm), size, **norm)
    return y[..., top : top + 8, left : left + 9]


@pytest.mark.parametrize(
    ("u", "h", "causal"),
    [
        ((2, 3, 9), (1, 3, 9), True),
        ((2, 3, 9), (2, 3, 22), False),
        (U, H, False),
        ((1, 2, 3, 4, 5), (1, 2, 5, 7, 9), False),
    ],
    ids=str,
)
def test_torch_fft_runs_on_the_kernel_with_the_same_gradients(signals, u, h, causal):
    function = functools.partial(fftconv_torch, causal=causal)
    with counting() as counts:
        assert_agrees(lowered(function), function, *operands(u, h, u[1]))
    assert counts == {"fftconv": 1} and signals[0].shape == u


@pytest.mark.parametrize(
    ("name", "spelt_out"),
    [
        ("fftconv2d_fp32_bhl", False),
        ("fftconv2d_fp32_blh", True),
        ("causal_fftconv1d_fp32_blh", False),
        pytest.param("fftconv2d_fp32_bhl_w_reshape", False, marks=SLOW),
        pytest.param("causal_fftconv1d_fp32_bhl", True, marks=SLOW),
        pytest.param("fftconv1d_fp32_bhl", False, marks=SLOW),
        pytest.param("fftconv1d_fp32_blh", True, marks=SLOW),
        pytest.param("fftconv3d_fp32_bhl", True, marks=SLOW),
        pytest.param("fftconv3d_fp32_blh", False, marks=SLOW),
    ],
)
def test_the_peers_forms_run_on_the_kernel_in_16_bits(signals, peer, monkeypatch, name, spelt_out):
    monkeypatch.setattr(peer, "COMPILE_COMPATIBLE", spelt_out)
    dims = int(name.partition("fftconv")[2][0])
    u, h = (2, 3, *(6, 7, 4)[:dims]), (1, 3, *(6, 13, 3)[:dims])
    inputs = operands(u, h, 3, dtype=torch.bfloat16)
    if not name.endswith("bhl"):
        inputs[:2] = [x.movedim(1, -1).contiguous() for x in inputs[:2]]
    function = getattr(peer, name)
    with counting() as counts:
        assert_agrees(lowered(function), function, *inputs, limit=1e-2)
    assert counts == {"fftconv": 1}
    assert (signals[0].shape, signals[0].dtype) == (u, torch.bfloat16)


def test_either_factor_may_be_the_signal_and_the_filter_needs_no_batch_axis(signals):
    def function(u, h):
        return irfft(rfft(h, 16) * rfft(u, 16))[..., :8]

    with counting() as counts:
        assert_agrees(lowered(function), function, *operands((2, 3, 8), (3, 8)))
    assert counts == {"fftconv": 1}


def circular(u, h):
    return irfft2(rfft2(u) * rfft2(h, (8, 9)), (8, 9))


def correlation(u, h):
    return irfft2(rfft2(u, (16, 16)) * rfft2(h, (16, 16)).conj())[..., 2:10, 3:12]


def resampled(u, h):
    return irfft2(rfft2(u, (16, 16)) * rfft2(h, (16, 16)), (16, 20))[..., 2:10, 3:12]


def reused(u, h):
    whole = irfft2(rfft2(u, (16, 16)) * rfft2(h, (16, 16)))
    return whole[..., 2:10, 3:12] + whole[..., :8, :9]


def misspelt_product(u, h):
    a, b = (torch.view_as_real(rfft2(x, (16, 16))) for x in (u, h))
    real = a[..., 0] * b[..., 0] - a[..., 1] * b[..., 1]
    other = a[..., 0] * b[..., 1] + a[..., 1] * b[..., 1]
    return irfft2(torch.view_as_complex(torch.stack([real, other], -1)))[..., 2:10, 3:12]


LOOK_ALIKES = [
    (circular, "it is circular"),
    (lambda u, h: chain(u, h, size=(16, 16), left=2), "the crop is shifted"),
    (lambda u, h: chain(u, h, size=(16, 16), top=0, left=0), "the crop is shifted"),
    (lambda u, h: chain(u, h, size=(9, 12), top=1), "it wraps round"),
    (lambda u, h: irfft(rfft(u[0], 13) * rfft(h[0, :1, :1], 13), 13)[..., :9], "the filter is not"),
    (lambda u, h: irfft(rfft(u[:, :, 0], 13) * rfft(h[:, :, 0], 13), 13)[..., :9], "it wraps"),
    (lambda u, h: chain(u, h, size=(10, 11)), "the crop does not have the signal's shape"),
    (lambda u, h: chain(u, h, norm="ortho"), "a transform has another norm"),
    (lambda u, h: chain(u.double(), h.double()), "it is not an fp32 transform"),
    (correlation, "it does not invert a product"),
    (misspelt_product, "it does not invert a product"),
    (resampled, "the transforms differ"),
    (reused, "an intermediate result is also used elsewhere"),
]


@pytest.mark.parametrize(("function", "reason"), LOOK_ALIKES)
def test_a_look_alike_is_left_alone_and_counted(signals, function, reason):
    with counting() as counts:
        assert_agrees(lowered(function), function, *operands(U, H, train=False), limit=1e-12)
    assert list(counts.values()) == [1] and next(iter(counts)).startswith(f"fftconv: {reason}")


def test_on_a_cpu_nothing_is_rewritten_onto_plain_pytorch():
    with counting() as counts:
        lowered(chain)(*operands(U, H, train=False))
    ((reason, count),) = counts.items()
    assert count == 1 and reason.startswith("fftconv: no kernel takes it")
    assert "needs an NVIDIA GPU" in reason


def test_a_kernels_limits_on_the_shape_and_the_card_hold(signals, monkeypatch):
    function = functools.partial(fftconv_torch, shortcut=None, causal=True)
    with counting() as counts:
        lowered(function)(*operands((1, 2, 65), (1, 2, 3)))
        monkeypatch.setattr(selection, "describe", lambda _: Device("cuda", "T4", 16, (7, 5)))
        lowered(function)(*operands((1, 2, 64), (1, 2, 3)))
    assert not signals and counts == {
        "fftconv: no kernel takes it (native_cufft: takes at most 64 tokens an axis)": 1,
        "fftconv: no kernel takes it (native_cufft: needs compute capability 8.0 or later)": 1,
    }


def test_a_write_after_an_operands_transform_does_not_reach_the_result(signals):
    def function(u, h):
        spectrum = rfft2(h, (16, 16))
        h.zero_()
        return irfft2(rfft2(u, (16, 16)) * spectrum)[..., 2:10, 3:12]

    with counting() as counts:
        assert_agrees(lowered(function), function, *operands(U, H, train=False))
    assert counts == {"fftconv": 1}


def test_a_dynamic_graph_is_compiled_again_where_the_match_ends(signals):
    def function(u, h):
        return irfft(rfft(u, 96) * rfft(h, 96), 96)[..., : u.shape[-1]]

    compiled = lowered(function, dynamic=True)
    # The third is past the kernel's limit, and the last wraps round.
    with counting() as counts:
        for length, taps in [(20, 11), (31, 50), (70, 9), (60, 50)]:
            inputs = operands((2, 3, length), (1, 3, taps), train=False)
            assert_agrees(compiled, function, *inputs)
    assert [u.shape[-1] for u in signals] == [20, 31]
    assert counts == {"fftconv": 1, "fftconv: it wraps round onto the values that are kept": 1}


@SLOW
def test_hyena_on_torch_fft_trains_on_the_kernel(signals):
    layer = Hyena(4, 2, backend="torch_fft")
    with counting() as counts:
        assert_agrees(lowered(layer, traced=True), layer, *operands((2, 6, 7, 4)), limit=1e-4)
    assert counts["fftconv"] == 1 and signals
