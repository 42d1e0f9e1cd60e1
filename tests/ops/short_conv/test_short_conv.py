"""`sweep.ops.causal_conv1d`. Its own kernels run on the emulator, or on a GPU if there is one."""

import itertools
import sys
from types import SimpleNamespace

import numpy
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad

from support.tensor_errors import relative_error
from sweep.backends import FAMILIES, BackendError
from sweep.ops.dispatch import availability
from sweep.ops.short_conv import pytorch
from sweep.ops.short_conv.function import causal_conv1d

# One rounding of the result, or a few of an fp32 sum.
LIMITS = {torch.float32: 1e-6, torch.float16: 5e-4, torch.bfloat16: 4e-3}


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(0)
    if request.param == "cuda":
        return "cuda"
    request.getfixturevalue("emulator")
    return "cpu"


def operands(shape, width, dtype=torch.float32, device="cpu"):
    sizes = (shape, (shape[1], width), shape[1:2])
    return [torch.randn(size, dtype=dtype, device=device, requires_grad=True) for size in sizes]


def by_definition(x, weight, bias=None):
    windows = F.pad(x, (weight.shape[1] - 1, 0)).unfold(2, weight.shape[1], 1)
    y = (windows * weight[:, None]).sum(-1)
    return y if bias is None else y + bias[:, None]


def assert_right(backend, inputs, grad=None, limit=None):
    y = causal_conv1d(*inputs, backend=backend)
    grad = torch.randn_like(y) if grad is None else grad
    wide = [part.detach().double().requires_grad_() for part in inputs]
    exact = by_definition(*wide)
    found = (y, *torch.autograd.grad(y, inputs, grad))
    expected = (exact, *torch.autograd.grad(exact, wide, grad.double()))
    for name, one, other in zip(("y", "x", "weight", "bias"), found, expected, strict=False):
        assert one.dtype == inputs[0].dtype
        assert relative_error(one, other) < (limit or LIMITS[one.dtype]), (name, y.shape)


@pytest.mark.parametrize("width", [2, 3, 4])
def test_the_torch_backend_follows_the_definition(width):
    assert_right("auto", operands((2, 3, 9), width, torch.float64), limit=1e-14)


def test_the_torch_backend_goes_in_pieces_past_torchs_offsets(monkeypatch):
    monkeypatch.setattr(pytorch, "_MOST_ELEMENTS", 50)
    assert_right("torch", operands((2, 3, 23), 4, torch.float64), limit=1e-14)


@pytest.mark.parametrize("dtype", LIMITS, ids=str)
def test_native_is_right_at_any_length(device, dtype):
    lengths = [*range(1, 19), 63, 64, 65, 250, 512, 1023, 1024, 1025, 1028, 2056, 3001]
    for length, width in zip(lengths, itertools.cycle([2, 3, 4, 4]), strict=False):
        assert_right("native", operands((2, 5, length), width, dtype, device))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[..., 1:41],
        lambda x: x[..., 8:45],
        lambda x: x[:, 1::2],
        lambda x: x[..., ::2],
        lambda x: x.mT.contiguous().mT,
        lambda x: x[:1].expand(3, -1, -1),
        lambda x: x[:, :, :1].expand(-1, -1, 20),
    ],
    ids=["shifted", "narrowed", "channels", "stepped", "last", "samples", "constant"],
)
def test_native_takes_any_strides_and_alignment(device, view, dtype):
    x, grad = (view(torch.randn(2, 6, 48, dtype=dtype, device=device)) for _ in range(2))
    weight = torch.randn(4, x.shape[1], dtype=dtype, device=device).T[:, 1:]
    assert_right("native", [x.requires_grad_(), weight.requires_grad_()], grad)


def test_native_reaches_rows_that_lie_2_31_elements_apart(emulator):
    torch.manual_seed(0)
    # Only the pages that are touched take memory.
    space = torch.from_numpy(numpy.empty(2**31 + 2**20, numpy.float16))
    for shape, strides in [((2, 2, 40), (2**31, 64, 1)), ((1, 3, 40), (1, 2**30, 1))]:
        x = space.as_strided(shape, strides).normal_().detach()
        assert_right("native", [x.requires_grad_(), *operands(shape, 3, x.dtype)[1:]], x.detach())


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("width", [2, 4])
def test_a_change_reaches_only_as_far_as_the_filter(device, backend, width):
    x, weight, bias = (part.detach() for part in operands((1, 3, 43), width, device=device))
    before = causal_conv1d(x, weight, bias, backend=backend)
    for position in (0, 7, 8, 42):
        changed = x.clone()
        changed[0, 1, position] = torch.inf
        reached = torch.zeros_like(x, dtype=torch.bool)
        reached[0, 1, position : position + width] = True
        assert torch.equal(causal_conv1d(changed, weight, bias, backend=backend) != before, reached)


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_autocast_narrows_the_operands_and_leaves_the_parameters(device, backend):
    inputs = operands((2, 4, 24), 3, device=device)
    kept = [part.detach().clone() for part in inputs]
    with torch.autocast(device, torch.bfloat16):
        y = causal_conv1d(*inputs, backend=backend)
    y.sum().backward()
    assert torch.equal(y, causal_conv1d(*(part.bfloat16() for part in kept), backend=backend))
    assert all(torch.equal(part, old) for part, old in zip(inputs, kept, strict=True))
    assert {part.grad.dtype for part in inputs} == {torch.float32}


@pytest.mark.parametrize("count", [2, 3], ids=["no_bias", "bias"])
def test_the_op_passes_opcheck(device, count):
    inputs = (*operands((2, 3, 10), 3, device=device)[:count], None)[:3]
    torch.library.opcheck(torch.ops.seqsweep.causal_conv1d.default, inputs)


def test_natives_gradients_can_be_differentiated_in_turn(device):
    inputs = operands((2, 3, 10), 3, device=device)

    def penalty_gradients(y):
        slopes = torch.autograd.grad(y.square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), inputs)

    found = penalty_gradients(causal_conv1d(*inputs, backend="native"))
    assert max(map(relative_error, found, penalty_gradients(by_definition(*inputs)))) < 1e-5


def test_tangents_are_not_lost_on_native(device):
    x, weight, _ = (part.detach() for part in operands((2, 3, 10), 3, device=device))
    with forward_ad.dual_level():
        y = causal_conv1d(forward_ad.make_dual(x, 2 * x), weight, backend="native")
        torch.testing.assert_close(forward_ad.unpack_dual(y).tangent, by_definition(2 * x, weight))


def test_native_compiles_into_one_graph_for_every_batch_and_length(device):
    compiler = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(causal_conv1d, fullgraph=True, dynamic=True, backend=compiler)
    for stance, shape in [("default", (2, 5, 10)), ("fail_on_recompile", (4, 5, 17))]:
        inputs = operands(shape, 3, device=device)
        with torch.compiler.set_stance(stance):
            results = [form(*inputs, backend="native") for form in (compiled, causal_conv1d)]
        gradients = [torch.autograd.grad(y.square().sum(), inputs) for y in results]
        torch.testing.assert_close(results[0], results[1])
        torch.testing.assert_close(gradients[0], gradients[1])


@pytest.mark.parametrize(
    ("x", "weight", "bias", "message"),
    [
        ((3, 8), (3, 2), None, r"x must be \[B, C, L\]"),
        ((1, 3, 0), (3, 2), None, "no size 0"),
        ((1, 3, 8), (3, 5), None, r"weight must be \[3, W\] with W from 2 to 4, not \[3, 5\]"),
        ((1, 3, 8), (3, 1, 2), None, "weight must be"),
        ((1, 3, 8), (3, 2), (4,), r"bias must be \[3\]"),
    ],
)
def test_a_wrong_shape_is_named(x, weight, bias, message):
    with pytest.raises(ValueError, match=message):
        causal_conv1d(torch.ones(x), torch.ones(weight), bias and torch.ones(bias))


@pytest.mark.parametrize(
    ("index", "operand", "message"),
    [
        (0, numpy.ones((1, 2, 4)), "x must be a floating-point tensor, not ndarray"),
        (0, torch.ones(1, 2, 4, dtype=torch.int32), "x must be .*, not torch.int32"),
        (1, None, "weight must be .*, not NoneType"),
        (2, 0.5, "bias must be .*, not float"),
    ],
)
def test_an_operand_of_a_wrong_kind_is_named(index, operand, message):
    inputs = operands((1, 2, 4), 2)
    inputs[index] = operand
    with pytest.raises(ValueError, match=message):
        causal_conv1d(*inputs)


def test_a_named_backend_does_not_fall_back():
    with pytest.raises(BackendError, match="native: needs an NVIDIA GPU"):
        causal_conv1d(*operands((1, 2, 4), 2), backend="native")


def test_a_large_input_still_meets_the_limits_on_its_size():
    x, weight = torch.ones(1, 2, 1).expand(2, 2, 2**29), torch.ones(2, 2)
    with pytest.raises(BackendError, match=r"fewer than 2\^31 elements"):
        causal_conv1d(x, weight, backend="causal_conv1d")


def test_subq_ops_is_unavailable_with_an_old_cudnn(monkeypatch):
    def require_frontend(symbols):
        raise RuntimeError("The loaded cuDNN runtime is 91900")

    frontend = SimpleNamespace(CAUSAL_CONV1D_NHW_SYMBOLS=(), require_frontend=require_frontend)
    package = {"._cudnn_frontend": frontend, ".causal_conv1d": SimpleNamespace(causal_conv1d=None)}
    for name, module in package.items():
        monkeypatch.setitem(sys.modules, f"subquadratic_ops_torch{name}", module)
    monkeypatch.delitem(sys.modules, "sweep.ops.short_conv.subq", raising=False)
    monkeypatch.setattr(availability, "_load_failure", availability._load_failure.__wrapped__)
    failure = availability.load_failure(FAMILIES["causal_conv1d"]["subq_ops"])
    assert "cuDNN runtime is 91900" in failure


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["causal_conv1d", "subq_ops"])
def test_other_packages_follow_the_definition(backend):
    if failure := availability.load_failure(FAMILIES["causal_conv1d"][backend]):
        pytest.skip(failure)
    for length, width in [(1, 2), (333, 3), (4096, 4)]:
        x, *parameters = operands((2, 16, length), width, torch.bfloat16, "cuda")
        assert_right(backend, [x, *parameters], limit=1e-2)
        assert_right(backend, [x.mT.contiguous().mT, parameters[0]], limit=1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.gpu_memory(gib=24)
def test_the_last_rows_are_right_past_2_31_elements_at_16m_tokens(backend):
    inputs = operands((1, 130, 2**24 + 1), 4, torch.bfloat16, "cuda")
    y = causal_conv1d(*inputs, backend=backend)
    found = (y, *torch.autograd.grad(y, inputs, inputs[0].detach()))

    def last_rows(part):
        return (part[:, -3:] if part.ndim == 3 else part[-3:]).detach().double()

    wide = [last_rows(part).requires_grad_() for part in inputs]
    exact = by_definition(*wide)
    expected = (exact, *torch.autograd.grad(exact, wide, wide[0].detach()))
    for one, other in zip(found, expected, strict=True):
        assert relative_error(last_rows(one), other) < 1e-2


@pytest.mark.gpu
def test_a_cuda_graph_replays_native_on_new_values():
    x, weight, bias = (part.detach() for part in operands((2, 8, 999), 4, device="cuda"))
    causal_conv1d(x, weight, bias, backend="native")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = causal_conv1d(x, weight, bias, backend="native")
    x.normal_()
    graph.replay()
    assert relative_error(y, by_definition(x, weight, bias)) < 1e-6
