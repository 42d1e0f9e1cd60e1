import itertools

import pytest
import torch

from support.long_conv import placed, running
from support.tensor_errors import relative_error
from sweep.backends import BackendError
from sweep.ops import fftconv

BACKENDS = ("native_fused", "native_tiled", "native_cufft", "torch_fft", "subq_ops", "subq_auto")
TARGETS = [placed(backend, on_gpu=on_gpu) for backend in BACKENDS for on_gpu in (False, True)]
CASES = [
    ((17,), (17,), ("circular",)),
    ((16,), (6,), ("circular",)),
    ((5,), (13,), ("circular",)),
    ((1,), (3,), ("circular",)),
    ((6, 5), (5, 5), ("circular", "circular")),
    ((6, 5), (4, 9), ("circular", "zero")),
    ((3, 4, 2), (5, 3, 4), ("zero", "circular", "circular")),
]


def by_definition(u, h, shortcut, boundary):
    """Each tap times the input, moved by the tap's distance from the centre."""
    y = u.double() * shortcut.view(-1, *[1] * len(boundary))
    for tap in itertools.product(*map(range, h.shape[2:])):
        moved = u.double()
        for axis, (k, kind) in enumerate(zip(tap, boundary, strict=True), 2):
            extent = u.shape[axis]
            source = torch.arange(extent, device=u.device) + h.shape[axis] // 2 - k
            moved = moved.index_select(axis, source % extent)
            if kind == "zero":
                moved = moved * (source == source % extent).view(-1, *[1] * (u.ndim - axis - 1))
        y = y + moved * h[(..., *(slice(k, k + 1) for k in tap))]
    return y


def worst_error(convolve, extents, taps, boundary, device, filters=1):
    shapes = [(2, 3, *extents), (filters, 3, *taps), (3,)]
    operands = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    upstream = torch.randn(shapes[0], device=device)
    got, expected = (
        [y, *torch.autograd.grad(y, operands, upstream.to(y.dtype))]
        for y in (convolve(*operands), by_definition(*operands, boundary))
    )
    return max(map(relative_error, got, expected))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("filters", [1, 2])
def test_an_axis_wraps_round_on_every_backend_with_its_gradients(target, filters):
    torch.manual_seed(0)
    with running(*target) as (device, backend):
        for extents, taps, boundary in CASES:
            if len(extents) == 3 and backend in ("native_fused", "subq_ops"):
                continue

            def convolve(*operands, boundary=boundary):
                return fftconv(*operands, boundary=boundary, backend=backend)

            error = worst_error(convolve, extents, taps, boundary, device, filters)
            assert error < 1e-5, (extents, taps, boundary)


@pytest.mark.parametrize("target", [placed("auto", on_gpu=on_gpu) for on_gpu in (False, True)])
def test_one_boundary_stands_for_all_axes_in_one_compiled_graph(target):
    torch.compiler.reset()
    with running(*target) as (device, _):
        compiled = torch.compile(
            lambda *operands: fftconv(*operands, boundary="circular"),
            fullgraph=True,
            backend="inductor" if device == "cuda" else "aot_eager",
        )
        # The second shape makes the sizes symbolic.
        for extents, taps in [((4, 5), (3, 5)), ((6, 3), (5, 7))]:
            assert worst_error(compiled, extents, taps, ["circular"] * 2, device) < 1e-5


def test_a_backends_limit_counts_the_reach_round_the_circle():
    u, h = torch.ones(1, 1, 20_000), torch.ones(1, 1, 3)
    with running("cpu", "native_fused"):
        assert fftconv(u, h, backend="native_fused").shape == u.shape
        with pytest.raises(BackendError, match="32K with the filter's reach"):
            fftconv(u, h, boundary="circular", backend="native_fused")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boundary": "periodic"}, "boundary must be 'zero' or 'circular'"),
        ({"boundary": ["zero"] * 2}, "for each of the 1 axes"),
        ({"boundary": True}, "boundary must be"),
        ({"boundary": "circular", "causal": True}, "needs boundary='zero'"),
    ],
)
def test_a_bad_boundary_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fftconv(torch.ones(2, 3, 8), torch.ones(1, 3, 8), **options)
