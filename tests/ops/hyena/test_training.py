"""The whole Hyena layer's gradients against float64, on a GPU and on the emulator."""

import functools
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from support.hyena_cases import (
    BF16,
    BOTH,
    FP16,
    FP32,
    LIMITS,
    SLOW_ON_CPU,
    Case,
    build_for,
    in_float64,
    layer_and_input,
    placed,
    poison,
    reference_twin,
    run,
)
from support.tensor_errors import relative_error
from sweep.layers.hyena.whole import weights_of
from sweep.ops.hyena import training
from sweep.ops.loading import loader

QUICK = Case((14, 14), BF16, (36,), 3, "double", form="gated")
# Each alignment of a row and of a sample, in one launch and in passes.
SMALL = [
    Case((1,), BF16, (8,), 64),
    Case((61,), BF16, (8, 70)),
    Case((64,), FP16, (16,), causal=False, form="gated"),
    Case((300,), BF16, (8, 33), grid="double", form="gated"),
    Case((16, 16), BF16, (8, 40)),
    # More channels than shared memory holds.
    Case((3, 6), FP16, (450,), 3, form="gated"),
    Case((4, 12), BF16, (400,), 2, form="gated"),
    Case((4, 12), BF16, (400,), 2),
    Case((15, 13), FP16, (11,), 5),
    Case((70, 10), BF16, (8,), 1),
    Case((9, 68), BF16, (12,), form="gated"),
    Case((8, 7, 16), BF16, (8, 21)),
    Case((7, 8, 15), BF16, (8, 21), form="gated"),
]
LONG = [
    Case((2**20,), BF16, (8, 64), 1),
    Case((2**20,), BF16, (8,), 1, form="gated"),
    Case((1024, 1024), BF16, (8, 64), 1, form="gated"),
    Case((64, 64, 64), BF16, (8, 256), 1),
    Case((56, 56), BF16, (384,), 16, "double", form="gated"),
]
GRADIENT_LIMIT = 2 * LIMITS[BF16]


@pytest.fixture(scope="module")
def built():
    build_for((QUICK, *SMALL, *LONG), backward=True)


@pytest.fixture
def device(request):
    request.getfixturevalue("emulator" if request.param == "cpu" else "built")
    torch.manual_seed(0)
    return request.param


def trainable(case, width, device, **options):
    """The emulator and a GPU get the same values, so either can repeat a failure of the other."""
    layer, x = layer_and_input(case, width, "cpu", **options)
    grad = torch.randn_like(x).to(device)
    return layer.to(device).requires_grad_(), x.to(device).requires_grad_(), grad


def step(layer, x, grad, dtype, call=None):
    """The output and every gradient, by name."""
    y = run(layer if call is None else call, x, dtype)
    operands = {"x": x} | {n: w for n, w in layer.named_parameters() if w.requires_grad}
    found = torch.autograd.grad(y, list(operands.values()), grad.to(y.dtype))
    return {"y": y} | dict(zip(operands, found, strict=True))


def expected_step(layer, x, grad):
    return step(reference_twin(layer), x.detach().double().requires_grad_(), grad, FP32)


def too_far(found, expected):
    errors = {name: relative_error(found[name], value) for name, value in expected.items()}
    return {name: error for name, error in errors.items() if not error < GRADIENT_LIMIT}


@pytest.mark.parametrize(
    ("device", "case", "width"),
    [
        *placed([QUICK], "cpu"),
        *placed(SMALL, "cpu", pytest.mark.slow),
        *placed([QUICK, *SMALL, *LONG], "cuda", pytest.mark.gpu),
    ],
    indirect=["device"],
)
def test_every_gradient_matches_float64(device, case, width):
    layer, x, grad = trainable(case, width, device)
    poison(device)
    found = step(layer, x, grad, case.dtype)
    assert found["y"].dtype == case.dtype and "hyena_training" in found["y"].grad_fn.name()
    assert not too_far(found, expected_step(layer, x, grad))


@pytest.mark.parametrize("device", BOTH, indirect=True)
@pytest.mark.parametrize("steps", [1 / 13, 0.03, (0.1, 0.02)], ids=str)
def test_a_fixed_step_and_a_masks_own_bounds_go_through_the_kernels(device, steps):
    layer, x, grad = trainable(QUICK, 8, device, filter_step=steps, mask_bounds=(0.2, 1))
    found = step(layer, x, grad, BF16)
    assert "hyena_training" in found["y"].grad_fn.name()
    assert not too_far(found, expected_step(layer, x, grad))


@pytest.mark.parametrize("device", SLOW_ON_CPU, indirect=True)
def test_a_fixed_step_puts_an_axiss_only_tap_at_zero(device):
    layer, x, grad = trainable(
        QUICK._replace(extents=(1, 14), batch=32), 8, device, filter_step=0.1
    )
    assert not too_far(step(layer, x, grad, BF16), expected_step(layer, x, grad))


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_a_small_image_is_convolved_in_one_launch_each_way(device, monkeypatch):
    layer, x, grad = trainable(QUICK, 36, device)
    launched = []
    monkeypatch.setattr(loader, "op", lambda _, name, __: lambda *_: launched.append(name))
    step(layer, x, grad, BF16)
    assert [name for name in launched if "conv" in name] == ["fused_conv", "fused_conv_backward"]


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_a_weights_sum_over_tokens_may_be_split(device, monkeypatch):
    monkeypatch.setattr(training, "_LEAST_SPLIT_TOKENS", 16)
    layer, x, grad = trainable(QUICK, 8, device)
    assert not too_far(step(layer, x, grad, BF16), expected_step(layer, x, grad))


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_a_layer_held_in_bf16_trains_with_its_filter_frozen_and_a_strided_gradient(device):
    layer, x, grad = trainable(QUICK, 8, device)
    layer.bfloat16().mixer.global_conv.kernel.requires_grad_(False)
    x, grad = x.detach().bfloat16().requires_grad_(), grad.mT.contiguous().mT
    found = step(layer, x, grad, BF16)
    assert {value.dtype for value in found.values()} == {BF16}
    assert not too_far(found, expected_step(layer, x, grad))


@pytest.mark.parametrize("device", BOTH, indirect=True)
@pytest.mark.parametrize("case", [QUICK, pytest.param(SMALL[1], marks=pytest.mark.slow)])
def test_a_gradient_penalty_has_its_gradients(device, case):
    layer, x, grad = trainable(case, 8, device)

    def penalty(layer, x, call):
        (slope,) = torch.autograd.grad((call(x) * grad).sum(), x, create_graph=True)
        slope.square().sum().backward()
        return {name: weight.grad for name, weight in layer.named_parameters()}

    twin = reference_twin(layer)
    expected = penalty(twin, x.detach().double().requires_grad_(), twin)
    assert not too_far(penalty(layer, x, lambda x: run(layer, x, BF16)), expected)


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_torch_func_differentiates_it(device):
    layer, x, grad = trainable(QUICK, 8, device)
    found = torch.func.grad(lambda x: (run(layer, x, BF16) * grad).sum())(x)
    assert relative_error(found, expected_step(layer, x, grad)["x"]) < GRADIENT_LIMIT


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_vmap_takes_it_where_no_gradient_is_needed(device):
    layer, x = layer_and_input(QUICK, 8, device)
    found = torch.vmap(layer)(x[:, None])
    assert relative_error(found[:, 0], in_float64(layer, x)) < LIMITS[FP32]


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_each_weights_gradient_may_be_changed_in_place(device):
    layer, x, grad = trainable(QUICK, 8, device)
    found, again = step(layer, x, grad, BF16), step(layer, x, grad, BF16)
    rate = torch.ones((), device=device, requires_grad=True)
    sums = []
    for name, weight in layer.named_parameters():
        assert torch.equal(found[name].add_(weight), again[name] + weight), name
        sums.append((rate * found[name]).sum())
    torch.stack(sums).sum().backward()  # Autograd would object if one change counted for all.


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_an_input_in_16_bits_gets_its_gradient_once_when_compiled(device):
    layer, x, grad = trainable(QUICK, 8, device)
    x = x.detach().bfloat16().requires_grad_()
    assert not too_far(step(layer, x, grad, BF16, compiled(layer)), expected_step(layer, x, grad))


class DropsTheFirstGradient(torch.autograd.Function):
    """As DDP does for an output that the loss leaves out."""

    @staticmethod
    def forward(ctx, first, second):
        return first + second

    @staticmethod
    def backward(ctx, grad):
        return None, grad


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_an_output_without_a_gradient_gives_the_weights_none(device):
    layer, x, grad = trainable(QUICK, 8, device)
    DropsTheFirstGradient.apply(run(layer, x, BF16), x).backward(grad)
    assert torch.equal(x.grad, grad) and all(w.grad is None for w in layer.parameters())


def test_importing_the_layers_registers_the_ops_that_a_saved_export_needs():
    names = ["hyena", "hyena_training", "mamba", "fftconv", "causal_conv1d"]
    program = f"import torch, sweep.layers; [getattr(torch.ops.seqsweep, n) for n in {names}]"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def compiled(layer, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(layer, fullgraph=True, backend=backend)


def checkpointed(layer, **options):
    return functools.partial(checkpoint, layer, **{"use_reentrant": False} | options)


def keeping_products():
    return create_selective_checkpoint_contexts([torch.ops.aten.mm.default])


WAYS = {
    "compiled": compiled,
    "checkpointed": checkpointed,
    "checkpointed, reentrant": lambda layer: checkpointed(layer, use_reentrant=True),
    "checkpointed, selectively": lambda layer: checkpointed(layer, context_fn=keeping_products),
    "checkpointed and compiled": lambda layer: compiled(checkpointed(layer)),
    "under DDP": DistributedDataParallel,
    "under DDP, in its buckets": lambda layer: DistributedDataParallel(
        layer, gradient_as_bucket_view=True, find_unused_parameters=True
    ),
}


@pytest.fixture
def one_rank(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


@pytest.mark.parametrize("device", BOTH, indirect=True)
@pytest.mark.parametrize("way", WAYS)
def test_it_gives_the_eager_gradients_when(device, request, way):
    if "DDP" in way:
        request.getfixturevalue("one_rank")
    layer, x, grad = trainable(QUICK, 8, device, filter_step=(0.1, 0.05))
    eager, call = step(layer, x, grad, BF16), WAYS[way](layer)
    for _ in range(2):  # DDP objects in the second step to a gradient that the first left out.
        layer.zero_grad()
        x.grad = None
        run(call, x, BF16).backward(grad.bfloat16())
    for name, operand in [("x", x), *layer.named_parameters()]:
        assert torch.equal(operand.grad, eager[name]), name


@pytest.mark.parametrize("device", SLOW_ON_CPU, indirect=True)
def test_inductor_trains_it_at_two_shapes(device):
    layer, x, grad = trainable(QUICK, 8, device, filter_step=0.1)
    call = compiled(layer, "inductor")
    for rows in (14, 13):
        part, slope = x.detach()[:, :rows].clone().requires_grad_(), grad[:, :rows]
        assert not too_far(step(layer, part, slope, BF16, call), expected_step(layer, part, slope))


@pytest.mark.parametrize("device", SLOW_ON_CPU, indirect=True)
def test_the_op_keeps_the_rules_for_custom_ops(device):
    layer, x, _ = trainable(QUICK._replace(batch=16), 8, device)
    operands = [group.listed() for group in weights_of(layer)]
    arguments = (x, x.detach().bfloat16(), *operands, "double", False)
    found = torch.library.opcheck(torch.ops.seqsweep.hyena_training, arguments)
    assert set(found.values()) == {"SUCCESS"}


@pytest.mark.gpu
def test_it_trains_in_fp16_where_cublas_may_sum_in_fp16(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_fp16_accumulation", True)
    layer, x, grad = trainable(SMALL[2], 16, "cuda")
    assert not too_far(step(layer, x, grad, FP16), expected_step(layer, x, grad))


@pytest.mark.gpu
def test_a_captured_step_replays_on_new_input():
    layer, x, grad = trainable(QUICK, 36, "cuda", filter_step=(0.1, 0.05))
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        step(layer, x, grad, BF16)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        found = step(layer, x, grad, BF16)
    x.detach().normal_()
    graph.replay()
    assert not too_far(found, expected_step(layer, x, grad))
