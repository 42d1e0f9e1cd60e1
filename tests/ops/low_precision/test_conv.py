"""The public convolutions: their backend `torch`, their errors, and their place in PyTorch."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from support.backends import implement
from support.conv_cases import FORMATS, expected, make_call, public_op
from support.tensor_errors import relative_error
from sweep.ops.low_precision import conv
from sweep.ops.low_precision.conv import native_arguments, native_op


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Where `native` runs."""
    if request.param == "cuda":
        return "cuda"
    request.getfixturevalue("emulator")
    return "cpu"


def causal(format_, **more):
    settings = {"cached": 2, "padding": (0, 1, 1), "residual": True} | more
    return make_call(format_, (2, 2, 3, 4, 32), 8, (3, 3, 3), **settings)


def pointwise(format_, device, rows=4, **more):
    return make_call(format_, (1, rows, 4, 32), 8, (1, 1), device=device, **more)


def with_out(call):
    return call._replace(out=torch.full_like(expected(call), torch.nan))


def forms(format_, device):
    general = {"stride": (2, 1, 3), "padding": (1, 0, 2), "dilation": (1, 2, 2)}
    alpha = torch.tensor(0.375, device=device)
    return [
        causal(format_, device=device),
        with_out(causal(format_, residual=False, device=device, alpha=alpha)),
        make_call(format_, (2, 5, 6, 16), 3, (3, 3), padding=1, bias=False, device=device),
        make_call(format_, (1, 5, 6, 7, 48), 5, (2, 3, 3), alpha=1, device=device, **general),
    ]


@pytest.mark.parametrize("format_", FORMATS)
def test_the_torch_backend_is_exact_on_a_cpu_even_under_autocast(format_):
    for call in forms(format_, "cpu"):
        with torch.autocast("cpu", torch.bfloat16):
            y = public_op(call)
        assert y.is_contiguous() and (call.out is None or y is call.out)
        assert y.dtype == torch.bfloat16 and torch.equal(y, expected(call))


@pytest.mark.gpu
@pytest.mark.parametrize("format_", FORMATS)
def test_the_torch_backend_is_within_two_roundings_on_a_gpu(format_):
    for call in forms(format_, "cuda"):
        y = public_op(call, backend="torch")
        assert y.is_contiguous() and relative_error(y, expected(call)) < 5e-3


def strided(tensor):
    return tensor.transpose(2, 3).contiguous().transpose(2, 3)


def first_changed(operand, change):
    return (change(operand[0]), *operand[1:])


def all_changed(operand, change):
    return tuple(change(part).contiguous() for part in operand)


FAULTS = {
    r"x\b.* not torch.bfloat16": lambda c: {"x": first_changed(c.x, torch.Tensor.bfloat16)},
    r"w\b.* not NoneType": lambda c: {"w": (None,) * len(c.w)},
    r"x must be \[N, H, W, C\]": lambda c: {"x": all_changed(c.x, lambda t: t[0, 0])},
    "no size 0": lambda c: {"x": all_changed(c.x, lambda t: t[:0])},
    "channels last": lambda c: {"w": all_changed(c.w, lambda t: torch.cat([t, t], -1))},
    "x must be contiguous": lambda c: {"x": first_changed(c.x, strided)},
    "only in its frames": lambda c: {"cached": all_changed(c.cached, lambda t: t[:1])},
    "cached_frames is for 3D": lambda c: {
        name: all_changed(getattr(c, name), lambda t: t[:, 0]) for name in ("x", "w", "cached")
    },
    r"bias must be \[Co\], here \[8\]": lambda c: {"bias": c.bias[:4]},
    "bias must be a tensor of torch.bfloat16": lambda c: {"bias": c.bias.float()},
    "bias is on meta": lambda c: {"bias": c.bias.to("meta")},
    r"residual must be \[N, Co, \*R\]": lambda c: {"residual": c.residual.movedim(1, -1)},
    "residual must be contiguous": lambda c: {"residual": strided(c.residual)},
    r"out must be \[N, \*R, Co\]": lambda c: {"residual": None},
    "out must be a tensor of torch.bfloat16": lambda c: {"out": c.out.half()},
    "stride must be one int or 3": lambda c: {"stride": (1, 1)},
    "each at least 0": lambda c: {"padding": -1},
    "dilation must be": lambda c: {"dilation": 1.0},
    "spans 5 positions": lambda c: {"dilation": 2},
    "alpha must be": lambda c: {"alpha": c.bias.float()},
    "no backward pass": lambda c: {"bias": torch.nn.Parameter(c.bias)},
}


@pytest.mark.parametrize("backend", ["torch", "native"])
@pytest.mark.parametrize("format_", FORMATS)
def test_every_backend_names_a_fault_and_writes_nothing(format_, backend, device):
    call = with_out(causal(format_, device=device))
    for cause, change in FAULTS.items():
        with pytest.raises(ValueError, match=f"{format_}_conv.*{cause}"):
            public_op(call._replace(**change(call)), backend=backend)
    assert call.out.isnan().all()


@pytest.mark.parametrize("backend", ["torch", "native"])
@pytest.mark.parametrize("format_", FORMATS)
def test_autograd_gets_no_wrong_derivative(format_, backend, device):
    call = pointwise(format_, device, residual=True)
    frozen = all_changed(call.x, lambda part: torch.nn.Parameter(part, requires_grad=False))
    for x in (call.x, call.x, frozen):  # Only the second call goes straight to the kernel.
        loss = (torch.ones_like(call.residual, requires_grad=True) * call.residual).sum()
        with torch.no_grad():
            public_op(call._replace(x=x, out=call.residual), backend=backend)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with forward_ad.dual_level(), pytest.raises(ValueError, match="has a tangent"):
        # make_dual would first script its decompositions, which takes a second.
        bias = torch._make_dual(call.bias, call.bias.clone(), level=0)
        public_op(call._replace(bias=bias), backend=backend)


@pytest.mark.parametrize("backend", ["torch", "native"])
def test_settings_may_be_numpy_numbers(backend, device):
    call = pointwise("fp8", device, stride=np.int64(2), alpha=np.float32(0.5))
    y = public_op(call, backend=backend)
    assert relative_error(y, expected(call._replace(stride=2))) < 5e-3


def test_nvfp4_operands_must_be_whole_pairs(device):
    call = with_out(causal("nvfp4", device=device))
    with pytest.raises(ValueError, match="x must be a pair"):
        public_op(call._replace(x=call.x[0]), backend="native")
    with pytest.raises(ValueError, match=r"in w, scales must be \[8, 3, 3, 3, 2\]"):
        public_op(call._replace(w=(call.w[0], call.x[1])), backend="native")


def test_native_refuses_what_it_cannot_load(device):
    with pytest.raises(RuntimeError, match="multiple of 16"):
        public_op(make_call("fp8", (1, 4, 4, 24), 8, (1, 1), device=device), backend="native")
    with pytest.raises(ValueError, match="only a sweep can run"):
        public_op(pointwise("fp8", device), backend="cudnn_bf16")


@pytest.mark.parametrize("format_", FORMATS)
def test_misaligned_operands_are_copied_and_never_reach_the_kernel(format_, device):
    def shifted(part):
        return part.new_empty(part.numel() + 1)[1:].view_as(part).copy_(part)

    call = with_out(pointwise(format_, device))
    call = call._replace(x=all_changed(call.x, shifted), w=all_changed(call.w, shifted))
    assert torch.equal(public_op(call, backend="native"), expected(call))
    with pytest.raises(RuntimeError, match="16-byte boundary"):
        native_op(format_)(*native_arguments(call, False))


@pytest.mark.parametrize(("channels", "fits"), [(32, True), (24, False)])
def test_auto_takes_the_kernel_where_it_can(channels, fits, device, monkeypatch):
    plain = Mock(wraps=conv.conv_torch)
    implement(monkeypatch, "conv", "torch", plain)
    public_op(pointwise("fp8", device))
    plain.reset_mock()
    call = make_call("fp8", (1, 9, 9, channels), 8, (3, 3), device=device)
    assert relative_error(public_op(call), expected(call)) < 5e-3
    assert plain.called != (fits and torch.cuda.get_device_properties(device).major == 9)


def test_a_trace_on_fake_tensors_leaves_out_a_kernel_that_would_refuse_them(device):
    public_op(pointwise("fp8", device))
    call = make_call("fp8", (1, 9, 9, 24), 8, (3, 3), device=device)
    traced = make_fx(lambda x, w: conv.fp8_conv(x, w), tracing_mode="fake")(*call.x, *call.w)
    assert torch.equal(traced(*call.x, *call.w), conv.fp8_conv(*call.x, *call.w))


@pytest.mark.parametrize("format_", FORMATS)
def test_a_failed_launch_is_raised_and_not_repeated(format_, monkeypatch):
    kernel = Mock(side_effect=RuntimeError("conv: CUDA error: unspecified launch failure"))
    monkeypatch.setattr(conv, "_shortcut", lambda *_: [kernel])
    with pytest.raises(RuntimeError, match="launch failure"):
        public_op(pointwise(format_, "cpu"))
    kernel.assert_called_once()


@pytest.mark.parametrize("format_", FORMATS)
def test_only_the_first_call_is_checked_in_python(format_, device, monkeypatch):
    call = pointwise(format_, device)
    conv._shortcut.cache_clear()
    monkeypatch.setattr(conv, "checked", Mock(wraps=conv.checked))
    for _ in range(3):
        assert torch.equal(public_op(call, backend="native"), expected(call))
    conv.checked.assert_called_once()


@pytest.mark.parametrize("format_", FORMATS)
def test_a_call_on_the_cpu_never_tries_the_kernel_of_a_gpu(format_, monkeypatch):
    """A tracer would record the attempt."""
    kernel, call = Mock(), pointwise(format_, "cpu")
    monkeypatch.setattr(conv, "_shortcut", lambda _, __, index: [kernel] * (index == 0))
    assert relative_error(public_op(call), expected(call)) < 5e-3
    kernel.assert_not_called()


def test_native_never_falls_back_on_a_cpu():
    with pytest.raises(RuntimeError, match="needs an NVIDIA GPU"):
        public_op(with_out(pointwise("fp8", "cpu")), backend="native")


@pytest.mark.parametrize("format_", FORMATS)
def test_native_allocates_or_fills_out_which_may_be_the_residual(format_, device):
    call = pointwise(format_, device, residual=True, alpha=torch.tensor(0.5, device=device))
    wanted = expected(call)
    assert torch.equal(public_op(call, backend="native"), wanted)
    assert public_op(call._replace(out=call.residual), backend="native") is call.residual
    assert torch.equal(call.residual, wanted)


@pytest.mark.parametrize("format_", FORMATS)
def test_torch_compile_takes_a_call_in_one_graph(format_, device):
    torch._dynamo.reset()
    for backend in ("native", "torch"):
        compiled = torch.compile(public_op, backend="aot_eager", fullgraph=True)
        call = with_out(pointwise(format_, device))
        assert compiled(call, backend=backend) is call.out
        assert relative_error(call.out, expected(call)) < 5e-3


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("format_", FORMATS)
def test_inductor_follows_changing_shapes_and_settings(format_, backend, device):
    torch._dynamo.reset()
    compiled = torch.compile(public_op, fullgraph=True)
    for rows, alpha, padding in ((4, 0.75, 0), (6, 0.5, 1), (7, 0.25, 2)):
        call = pointwise(format_, device, rows, alpha=alpha, padding=padding, residual=True)
        assert relative_error(compiled(call, backend=backend), expected(call)) < 5e-3


@pytest.mark.parametrize("format_", FORMATS)
def test_the_registered_op_passes_opcheck(format_, device, monkeypatch):
    # opcheck looks for changed inputs with allclose, which has no fp8.
    allclose = torch.allclose
    monkeypatch.setattr(torch, "allclose", lambda a, b, **k: allclose(a.float(), b.float(), **k))
    call = with_out(pointwise(format_, device))
    public_op(call, backend="native")
    torch.library.opcheck(native_op(format_), native_arguments(call, False))


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("format_", FORMATS)
def test_a_graph_replays_with_new_operands_and_a_new_alpha(format_, backend):
    call, fresh = (
        causal(format_, device="cuda", alpha=torch.tensor(alpha, device="cuda"))
        for alpha in (1.0, 0.5)
    )
    public_op(call, backend=backend)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = public_op(call, backend=backend)
    for old, new in zip((*call.x, call.alpha), (*fresh.x, fresh.alpha), strict=True):
        old.copy_(new)
    graph.replay()
    assert relative_error(y, expected(call)) < 5e-3
