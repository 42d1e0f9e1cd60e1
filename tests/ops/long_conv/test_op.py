import itertools

import pytest
import torch

from support.backends import implement
from support.long_conv import direct_convolution, placed, running, standing_in
from support.tensor_errors import relative_error, worst_window_error
from sweep.backends import BackendError
from sweep.ops import fftconv
from sweep.ops.long_conv import op as long_conv_op
from sweep.ops.long_conv.geometry import smooth_size, transform_shape
from sweep.ops.long_conv.kernels import LongConv
from sweep.ops.long_conv.pytorch import convolve_torch

OP = torch.ops.seqsweep.fftconv.default
GPU_BACKENDS = ("native_cufft", "subq_ops", "subq_ops_fused")
# Their own files run these on the emulator.
SPECIALISED = [placed(backend, on_gpu=True) for backend in ("native_fused", "native_tiled")]
TARGETS = [
    placed("torch_fft", on_gpu=False),
    *SPECIALISED,
    *(placed(backend, on_gpu=on_gpu) for backend in GPU_BACKENDS for on_gpu in (False, True)),
]
NATIVE = [*SPECIALISED, *(placed("native_cufft", on_gpu=on_gpu) for on_gpu in (False, True))]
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
    ((4, 4), (8, 7), False),
    ((2, 3), (1, 12), False),
    ((5, 1), (9, 3), False),
    ((4, 5, 3), (3, 4, 5), False),
]


def takes(backend, extents):
    if backend == "subq_ops":
        return len(extents) == 1 or (len(extents) == 2 and min(extents) > 1)
    if backend == "native_fused":
        return len(extents) <= 2
    return backend != "subq_ops_fused" or len(extents) == 2


@pytest.fixture
def target(request):
    with running(*request.param) as device_and_backend:
        yield device_and_backend


def operands(extents, taps, *, channels=3, filters=1, **options):
    """White noise. The input is channels last, and the filter has gaps between its taps."""
    u = torch.randn(2, *extents, channels, **options).movedim(-1, 1)
    h = torch.randn(filters, channels, *taps, 2, **options)[..., 0]
    return [x.requires_grad_() for x in (u, h, torch.randn(channels, **options))]


def with_gradients(convolve, inputs, upstream):
    y = convolve(*inputs)
    wanted = [x for x in inputs if x is not None and x.requires_grad]
    return [y, *torch.autograd.grad(y, wanted, upstream.to(y.dtype))]


def worst_error(convolve, inputs, causal=False):
    """Of the output and of each gradient, against the definition."""
    upstream = torch.randn_like(inputs[0])
    got = with_gradients(convolve, inputs, upstream)
    expected = with_gradients(lambda *x: direct_convolution(*x, causal), inputs, upstream)
    assert got[0].dtype == inputs[0].dtype
    return max(relative_error(*pair) for pair in zip(got, expected, strict=True))


@pytest.mark.parametrize("target", TARGETS, indirect=True)
@pytest.mark.parametrize(("channels", "filters"), [(4, 1), (3, 2), (1, 1)])
def test_white_noise_gives_the_cropped_linear_convolution_and_its_gradients(
    target, channels, filters
):
    device, backend = target
    torch.manual_seed(0)
    for extents, taps, causal in SHAPES:
        inputs = operands(extents, taps, channels=channels, filters=filters, device=device)

        def convolve(*inputs, causal=causal):
            return fftconv(*inputs, causal=causal, backend=backend)

        if not takes(backend, extents):
            with pytest.raises(BackendError, match=backend):
                convolve(*inputs)
            continue
        assert worst_error(convolve, inputs, causal) < 1e-5, (extents, taps, causal)
        with torch.inference_mode():
            error = relative_error(convolve(*inputs), direct_convolution(*inputs, causal))
        assert error < 1e-5, (extents, taps, causal)


@pytest.mark.parametrize("target", TARGETS, indirect=True)
def test_the_crop_starts_at_half_the_filter(target):
    device, backend = target
    u = torch.zeros(1, 1, 4, 6, device=device)
    u[..., 0, 0] = 1
    h = torch.arange(12.0, device=device).view(1, 1, 3, 4)
    expected = torch.zeros_like(u)
    expected[..., :2, :2] = torch.tensor([[6, 7], [10, 11]])
    torch.testing.assert_close(fftconv(u, h, backend=backend), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("target", TARGETS, indirect=True)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("autocast", [False, True])
def test_the_result_has_the_inputs_dtype_whatever_autocast_says(target, dtype, autocast):
    device, backend = target
    torch.manual_seed(0)
    u, h, shortcut = operands((12, 10), (5, 7), channels=16, device=device)
    with torch.autocast(device, dtype, enabled=autocast):
        for signal, limit in [(u, 1e-5), (u.detach().to(dtype).requires_grad_(), 1e-2)]:
            assert (
                worst_error(lambda *x: fftconv(*x, backend=backend), [signal, h, shortcut]) < limit
            )


@pytest.mark.parametrize("target", NATIVE, indirect=True)
@pytest.mark.parametrize("needed", list(itertools.product([False, True], repeat=3))[1:], ids=str)
def test_any_operands_may_need_gradients(target, needed):
    device, backend = target
    inputs = operands((6, 5), (4, 9), device=device)
    inputs = [x.requires_grad_(flag) for x, flag in zip(inputs, needed, strict=True)]
    assert worst_error(lambda *x: fftconv(*x, backend=backend), inputs) < 1e-5


@pytest.mark.parametrize("target", NATIVE, indirect=True)
def test_the_gradient_of_a_sum_reaches_operands_without_a_shortcut(target):
    u, h, _ = operands((9,), (4,), device=target[0])
    got = torch.autograd.grad(fftconv(u, h, backend=target[1]).sum(), (u, h))
    expected = torch.autograd.grad(direct_convolution(u, h, None, False).sum(), (u, h))
    assert max(map(relative_error, got, expected)) < 1e-5


@pytest.mark.parametrize(("extents", "taps", "causal"), [SHAPES[3], SHAPES[5], SHAPES[9]])
@pytest.mark.parametrize("filters", [1, 2])
def test_the_op_passes_gradcheck_to_the_second_order(extents, taps, causal, filters):
    inputs = operands(extents, taps, filters=filters, dtype=torch.float64)
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda *x: OP(*x, causal, "torch_fft"), inputs, fast_mode=True)


@pytest.mark.parametrize("target", NATIVE, indirect=True)
def test_tangents_and_torch_func_reach_the_result(target):
    device, backend = target
    u, h, _ = (x.detach() for x in operands((9,), (4,), device=device))
    tangent = torch.randn_like(u)

    def convolve(u):
        return fftconv(u, h, backend=backend)

    def exactly(u):
        return direct_convolution(u, h, None, False)

    assert relative_error(torch.func.jvp(convolve, (u,), (tangent,))[1], exactly(tangent)) < 1e-5
    got, expected = (torch.func.grad(lambda u, f=f: f(u).sum())(u) for f in (convolve, exactly))
    assert relative_error(got, expected) < 1e-5


@pytest.mark.parametrize("target", NATIVE, indirect=True)
def test_the_op_passes_opcheck(target):
    device, backend = target
    u, h, shortcut = operands((4, 5), (3, 12), device=device)
    for arguments in [(u, h, shortcut, False), (u[..., 0].detach().half(), h[..., 0], None, True)]:
        leaves = [x.detach().requires_grad_() if torch.is_tensor(x) else x for x in arguments]
        assert set(torch.library.opcheck(OP, (*leaves, backend)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("target", TARGETS, indirect=True)
def test_it_compiles_to_one_graph_with_its_gradients(target):
    device, backend = target
    torch.compiler.reset()
    compiled = torch.compile(
        lambda *x: fftconv(*x, backend=backend),
        fullgraph=True,
        backend="inductor" if device == "cuda" else "aot_eager",
    )
    # The second shape makes the sizes symbolic.
    for extents, taps in [((4, 5), (3, 4)), ((6, 3), (12, 5))]:
        assert worst_error(compiled, operands(extents, taps, device=device)) < 1e-5


@pytest.mark.parametrize("target", [t for t in TARGETS if t.marks], indirect=True)
def test_a_cuda_graph_replays_both_passes_on_new_values(target):
    inputs = operands((16, 12), (15, 23), device="cuda")
    upstream = torch.randn_like(inputs[0])

    def step():
        return with_gradients(lambda *x: fftconv(*x, backend=target[1]), inputs, upstream)

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        captured = [result.detach() for result in step()]
    for x in (*inputs, upstream):
        x.detach().normal_()
    graph.replay()
    assert max(map(relative_error, captured, step())) < 1e-6


@pytest.mark.parametrize(
    ("extents", "backend"), [((8, 64), "native_fused"), ((8, 65), "native_tiled")], ids=str
)
def test_auto_trains_and_infers_on_the_kernels_for_the_shape(extents, backend):
    u, h, _ = operands(extents, (3, 4))
    with standing_in():
        for backward in (False, True):
            assert long_conv_op.choose_for(u, h, False, "auto", backward) == backend
        assert worst_error(lambda u, h, _: OP(u, h, None, False, "auto"), [u, h, None]) < 1e-5


def test_a_backends_own_gradients_are_used_and_given_their_operands_shapes(monkeypatch):
    def gradients(grad, u, h, shortcut, window, needed):
        assert (window, h.shape[2:], needed) == (((2,), (3,)), (5,), [False, True, False])
        return None, torch.ones_like(h, dtype=torch.float64), None

    implement(monkeypatch, "fftconv", "torch_fft", LongConv(None, convolve_torch, gradients))
    h = torch.randn(1, 1, 8, requires_grad=True)
    OP(torch.randn(1, 1, 3), h, None, False, "torch_fft").sum().backward()
    assert h.grad.flatten().tolist() == [0, 0, 1, 1, 1, 1, 1, 0]


def test_the_op_loads_its_backend_itself_and_names_what_it_cannot_run(monkeypatch):
    u = torch.ones(1, 1, 4)
    with standing_in():
        monkeypatch.setattr(long_conv_op, "load_failure", lambda _: "nvcc is missing")
        with pytest.raises(BackendError, match="nvcc is missing"):
            OP(u, u, None, False, "native_cufft")
        monkeypatch.undo()
    with pytest.raises(ValueError, match="not 'subq_ops'"):
        OP(u, u, None, False, "subq_ops")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("backend", "extents", "causal"),
    [
        ("native_cufft", (2**22 + 5,), False),
        ("native_cufft", (1500, 2000), False),
        ("native_cufft", (120, 130, 140), False),
        ("subq_ops", (2**20 + 5,), False),
        ("subq_ops", (2**20 + 5,), True),
        ("subq_ops", (4096,), False),
        ("subq_ops", (5000,), False),
        ("subq_ops", (1500, 2001), False),
        ("subq_ops_fused", (64, 64), False),
        ("subq_ops_fused", (33, 50), False),
    ],
)
def test_every_window_of_a_large_input_matches_float64(backend, extents, causal):
    inputs = operands(extents, extents, channels=4, device="cuda")
    upstream = torch.randn_like(inputs[0])
    with running("cuda", backend):
        got = with_gradients(
            lambda *x: fftconv(*x, causal=causal, backend=backend), inputs, upstream
        )
    exact = [x.detach().double().requires_grad_() for x in inputs]
    expected = with_gradients(lambda *x: fftconv(*x, causal=causal), exact, upstream)
    assert max(map(relative_error, got, expected)) < 1e-5
    if not causal:  # A causal output starts too small beside the rounding of its end.
        assert worst_window_error(got[0].movedim(1, -1), expected[0].movedim(1, -1)) < 1e-5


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
        ((2, 3, 8), (1, 3, 8), {"shortcut": 1.0}, "shortcut must be a tensor, not float"),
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
