"""`native_cufft` as the long convolution of Hyena, with PyTorch around it."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from support.tensor_errors import relative_error, worst_window_error
from sweep.layers import Hyena
from sweep.ops.hyena.pytorch import grid_radii
from sweep.ops.loading import loader
from sweep.ops.long_conv import cufft

pytestmark = pytest.mark.gpu

LIMITS = {torch.float32: 1e-4, torch.bfloat16: 2e-2, torch.float16: 2e-2}
SHAPES = [
    ((1,), True),
    ((2,), False),
    ((37,), True),
    ((37,), False),
    ((1025,), True),
    ((1024,), False),
    ((1, 5), False),
    ((17, 33), False),
    ((40, 2), False),
    ((2, 1, 3), False),
    ((5, 9, 35), False),
]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def native_layer(hidden, extents, grid="single", **options):
    """A layer on the GPU, scaled for its extents, with no weight left at 0 or 1."""
    layer = Hyena(hidden, len(extents), grid=grid, backend="native_cufft", **options)
    with torch.no_grad():
        for name, weight in layer.named_parameters():
            if name.endswith("bias") or "norm" in name:
                weight += 0.2 * torch.randn_like(weight)
        for weight in layer.mixer.global_conv.kernel.out_linear.parameters():
            weight *= math.prod(radius + 1 for radius in grid_radii(extents, grid)) ** -0.5
    return layer.cuda().requires_grad_(False)


def in_float64(layer, x):
    plain = copy.deepcopy(layer).double()
    plain.backend = "torch_fft"
    return plain(x.double())


def run(layer, x, dtype):
    with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
        return layer(x)


def poison_free_memory():
    """Makes a value that no kernel wrote show up as NaN."""
    return [torch.full((size,), torch.nan, device="cuda") for size in [1 << 17] * 16 + [1 << 24]]


@pytest.mark.parametrize(("extents", "causal"), SHAPES)
@pytest.mark.parametrize("grid", ["single", "double"])
@pytest.mark.parametrize(("hidden", "batch"), [(8, 3), (7, 2), (70, 1), (1031, 2)])
def test_it_matches_float64_in_every_window(extents, causal, grid, hidden, batch):
    layer = native_layer(hidden, extents, grid, causal=causal)
    x = torch.randn(batch, *extents, hidden, device="cuda")
    reference = in_float64(layer, x)
    for dtype, limit in LIMITS.items():
        poison_free_memory()
        y = run(layer, x, dtype)
        assert y.dtype == dtype
        assert worst_window_error(y, reference) < limit


@pytest.mark.parametrize(
    ("hidden", "extents"),
    [
        (8, (2**24,)),
        (8, (1000, 1024)),
        (8, (100, 96, 104)),
        (33, (2**19 + 3,)),
        (512, (32, 32, 32)),
    ],
)
def test_a_long_input_matches_float64_in_every_window(hidden, extents):
    layer = native_layer(hidden, extents)
    x = torch.randn(1, *extents, hidden, device="cuda")
    reference = in_float64(layer, x)
    assert worst_window_error(run(layer, x, torch.bfloat16), reference) < 2e-2
    assert worst_window_error(layer(x), reference) < 1e-4


@pytest.mark.parametrize("hidden", [1, 2, 8, 21])
def test_channels_in_several_groups_give_the_same_result(hidden, monkeypatch):
    layer = native_layer(hidden, (9, 12))
    x = torch.randn(2, 9, 12, hidden, device="cuda")
    whole = layer(x)
    monkeypatch.setattr(cufft, "GROUP_BYTES", 1)
    assert relative_error(layer(x), whole) < 1e-5


@pytest.mark.parametrize("hidden", [8, 12])
def test_the_input_may_be_strided_or_start_anywhere(hidden):
    layer = native_layer(hidden, (6, 10))
    strided = torch.randn(2, hidden, 6, 20, device="cuda")[..., ::2].movedim(1, -1)
    shifted = torch.randn(60 * hidden + 1, device="cuda")[1:].view(1, 6, 10, hidden)
    for x in (strided, shifted):
        assert relative_error(layer(x), in_float64(layer, x)) < 1e-4


@pytest.mark.parametrize("hidden", [8, 12])
def test_a_layer_held_in_bf16_needs_no_autocast(hidden):
    layer = native_layer(hidden, (100,)).bfloat16()
    x = torch.randn(2, 100, hidden, device="cuda", dtype=torch.bfloat16)
    y = layer(x)
    assert y.dtype == torch.bfloat16
    assert relative_error(y, in_float64(layer, x)) < 2e-2


@pytest.mark.gpu_memory(gib=48)
def test_offsets_past_2_to_the_31_are_right():
    for hidden, batch in [(8, 2**17 + 8), (64, 2**14 + 1)]:
        layer = native_layer(hidden, (2048,))
        x = torch.randn(batch, 2048, hidden, device="cuda")
        last = run(layer, x, torch.bfloat16)[-1:].clone()
        assert worst_window_error(last, in_float64(layer, x[-1:])) < 2e-2
        del x
        torch.cuda.empty_cache()


@pytest.mark.parametrize("hidden", [8, 12])
@pytest.mark.parametrize("cache_filter", [False, True])
def test_a_captured_graph_replays_on_new_input(hidden, cache_filter):
    layer = native_layer(hidden, (20, 24), cache_filter=cache_filter)
    x = torch.randn(1, 20, 24, hidden, device="cuda")
    layer(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = layer(x)
    x.normal_()
    graph.replay()
    assert relative_error(y, in_float64(layer, x)) < 1e-4


def test_it_runs_in_a_new_thread():
    layer = native_layer(8, (50,))
    x = torch.randn(1, 50, 8, device="cuda")
    with ThreadPoolExecutor(1) as pool:
        assert relative_error(pool.submit(layer, x).result(), in_float64(layer, x)) < 1e-4


@pytest.mark.parametrize(("hidden", "cache_filter"), [(8, False), (13, False), (8, True)])
def test_torch_compile_gives_the_eager_result(hidden, cache_filter):
    torch.compiler.reset()
    layer = native_layer(hidden, (10, 12), cache_filter=cache_filter)
    compiled = torch.compile(layer, fullgraph=not cache_filter)
    for shape in [(1, 10, 12), (2, 7, 9)]:
        x = torch.randn(*shape, hidden, device="cuda")
        with torch.inference_mode():
            assert relative_error(compiled(x), layer(x)) < 1e-5


def test_running_out_of_memory_raises_torchs_own_error():
    layer = native_layer(8, (8,))
    x = torch.zeros(8, device="cuda").expand(2**10, 2**26, 8)
    with pytest.raises(torch.OutOfMemoryError):
        layer(x)


def test_every_op_passes_opcheck():
    loader.load("long_conv/cufft")
    ops = torch.ops.seqsweep

    def randn(*shape):
        return torch.randn(shape, device="cuda")

    signal = randn(4, 1, 12, 2)
    workspace = torch.zeros(ops.cufft_workspace_bytes([4, 12, 2], 0), dtype=torch.uint8).cuda()
    for op, arguments in [
        (ops.spectral_product, (signal, randn(4, 1, 12, 2))),
        (ops.cufft, (randn(4, 12, 2), workspace, False)),
    ]:
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_an_op_refuses_operands_that_its_kernel_would_overrun():
    loader.load("long_conv/cufft")
    signal = torch.zeros(4, 1, 12, 2, device="cuda")
    with pytest.raises(RuntimeError, match="must have the signal's shape"):
        torch.ops.seqsweep.spectral_product(signal, signal[:2])
    with pytest.raises(RuntimeError, match="must be contiguous"):
        torch.ops.seqsweep.spectral_product(signal[::2], signal[:2])
