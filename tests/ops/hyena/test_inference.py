"""The whole Hyena layer forwards against float64, on a GPU and on the emulator."""

import pytest
import torch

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
    run,
)
from support.tensor_errors import relative_error, worst_window_error
from sweep.layers import Hyena
from sweep.layers.hyena.whole import weights_of
from sweep.ops.hyena import filter as hyena_filter
from sweep.ops.hyena import inference, plans
from sweep.ops.hyena import pytorch as hyena
from sweep.ops.loading import loader
from sweep.ops.long_conv.tiled import convolution as tiled_convolution
from sweep.ops.long_conv.tiled.schedule import LONGEST_COLUMN, lengths_up_to

QUICK = Case((55, 16), FP32, (8, 9), 1)
# Aligned and ragged rows at each rank. Past 512 channels in bf16, the gate's tile overflows.
SMALL = [
    Case((1,), FP32, (8, 1, 2)),
    Case((61,), FP32, (8, 300)),
    Case((64,), BF16, (8, 9, 515)),
    Case((64,), FP16, causal=False),
    Case((47,), FP32, grid="double"),
    Case((1, 61), BF16),
    Case((16, 16), BF16),
    Case((10, 24), FP16, (8, 11)),
    Case((15, 13), BF16, (8, 515), 1),
    Case((12, 12), FP32, grid="double"),
    Case((8, 7, 16), BF16, (8, 21)),
    Case((7, 8, 15), FP32, (8, 21)),
]
GATED = [
    Case((61,), FP32, (8, 1, 40), form="gated"),
    Case((64,), BF16, (8, 130), form="gated"),
    Case((14, 14), BF16, (8, 70), grid="double", form="gated"),
    Case((10, 24), FP16, (8, 11), 1, form="gated"),
    Case((7, 8, 15), FP32, (8, 21), form="gated"),
]
# The casts around cuBLAS, the convolution in one launch, and three axes.
REPLAYED = [SMALL[2]._replace(widths=(8, 9)), GATED[2], SMALL[10]._replace(batch=1)]
LONG = [
    Case((2**20 - 3,), FP32, (8, 33), 1, form="gated"),
    Case((1024, 1024), BF16, (8, 64), 1, form="gated"),
    Case((2**24,), BF16, (8,), 1),
    Case((2**20,), BF16, (8, 130), 1),
    Case((2**20 - 3,), FP32, (8, 33), 1),
    Case((1024, 1024), BF16, (8, 64), 1),
    Case((64, 64, 64), BF16, (8, 512), 1),
    Case((301, 1800), BF16, (8, 20), 1),
    Case((40, 41, 330), BF16, (8, 20), 1),
    Case((63, 64, 61), FP32, (8, 20), 3),
]
# Each length of a column, with bf16 between the passes.
EVERY_LENGTH = [Case((4 * n // 3, 16), BF16, (8,), 1) for n in lengths_up_to(LONGEST_COLUMN)[1:]]


@pytest.fixture(scope="module")
def built():
    """Compiles side by side what the cases would compile one by one."""
    build_for((QUICK, *SMALL, *GATED, *LONG), backward=False)


@pytest.fixture
def device(request):
    request.getfixturevalue("emulator" if request.param == "cpu" else "built")
    torch.manual_seed(0)
    loader.forget_uses()  # and so what earlier tests have recorded
    return request.param


@pytest.mark.parametrize(
    ("device", "case", "width"),
    [
        *placed([QUICK, QUICK._replace(form="gated")], "cpu"),
        *placed([*SMALL, *GATED], "cpu", pytest.mark.slow),
        *placed([QUICK, *SMALL, *GATED, *LONG], "cuda", pytest.mark.gpu),
        *placed(EVERY_LENGTH, "cuda", pytest.mark.gpu, pytest.mark.slow),
    ],
    indirect=["device"],
)
def test_it_matches_float64_in_every_window(device, case, width):
    layer, x = layer_and_input(case, width, device)
    poison(device)
    y = run(layer, x, case.dtype)
    assert y.dtype == case.dtype
    assert worst_window_error(y, in_float64(layer, x)) < LIMITS[case.dtype]


@pytest.mark.parametrize(
    ("device", "case", "width"),
    [
        *placed([QUICK, QUICK._replace(form="gated")], "cpu"),
        *placed(REPLAYED, "cpu", pytest.mark.slow),
        *placed([QUICK, *SMALL, *GATED], "cuda", pytest.mark.gpu),
    ],
    indirect=["device"],
)
def test_a_replay_gives_the_same_bits_for_another_layer_and_input(device, case, width, monkeypatch):
    layer, x = layer_and_input(case, width, device)
    y = run(layer, x, case.dtype)
    run(*layer_and_input(case, width, device), case.dtype)
    monkeypatch.setattr(inference, "_mix", None)
    poison(device)
    assert torch.equal(run(layer, x, case.dtype), y)


@pytest.mark.parametrize("device", BOTH, indirect=True)
@pytest.mark.parametrize("cache_filter", [False, True])
def test_replays_follow_whatever_is_done_to_the_layer(device, cache_filter):
    layer, x = layer_and_input(QUICK, 8, device, cache_filter=cache_filter)
    other = layer_and_input(QUICK, 8, device)[0].state_dict()
    changes = [
        lambda: None,
        lambda: None,
        lambda: layer.mixer.global_conv.shortcut.data.neg_(),
        lambda: layer.load_state_dict(other, assign=True),
        lambda: setattr(layer.out_proj.weight, "data", layer.out_proj.weight.data.T),
        lambda: layer.qkv_proj.half(),
    ]
    for change in changes:
        change()
        assert relative_error(layer(x), in_float64(layer, x)) < LIMITS[FP32]
    before = layer.float()(x)
    layer.out_proj.register_forward_hook(lambda *call: -call[-1])
    assert relative_error(layer(x), -before) < LIMITS[FP32]


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_a_later_point_of_a_replayed_shape_asks_for_its_binaries_again(device, monkeypatch):
    layer, x = layer_and_input(QUICK, 8, device)
    layer(x), layer(x)
    loader.forget_uses()
    asked = []
    monkeypatch.setattr(loader, "op", lambda library, *_: asked.append(library) or (lambda *_: 0))
    layer(x)
    assert plans.FORWARD in asked


@pytest.mark.parametrize("device", SLOW_ON_CPU, indirect=True)
def test_small_weights_of_the_projection_and_the_short_conv_do_not_underflow_fp16(device):
    layer, x = layer_and_input(Case((10, 24), FP16), 8, device)
    for weight in (layer.qkv_proj.weight, layer.mixer.short_conv.weight):
        weight *= 0.003
    x *= 1000
    assert worst_window_error(run(layer, x, FP16), in_float64(layer, x)) < LIMITS[FP16]


@pytest.mark.parametrize("device", SLOW_ON_CPU, indirect=True)
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_filters_last_weights_may_lie_outside_the_range_of_fp16(device, factor):
    layer, x = layer_and_input(Case((16, 16), BF16), 8, device)
    conv = layer.mixer.global_conv
    for weight in (conv.shortcut, *conv.kernel.out_linear.parameters()):
        weight *= factor
    assert worst_window_error(run(layer, x, BF16), in_float64(layer, x)) < LIMITS[BF16]


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_a_small_image_takes_six_launches(device, monkeypatch):
    layer, x = layer_and_input(QUICK, 8, device)
    launched = []
    monkeypatch.setattr(loader, "op", lambda _, name, __: lambda *_: launched.append(name))
    layer(x)
    assert launched == [
        *("narrow_gate", "generate_filter", "transform_both"),
        *("convolve_rows", "invert_columns", "narrow_output"),
    ]


@pytest.mark.parametrize("device", BOTH, indirect=True)
def test_a_cached_filter_serves_a_batch_in_several_groups(device, monkeypatch):
    monkeypatch.setattr(tiled_convolution, "GROUP_BYTES", 30_000)
    layer, x = layer_and_input(QUICK._replace(batch=2), 5, device, cache_filter=True)
    layer(x[:1])
    monkeypatch.setattr(hyena_filter, "generate", None)
    assert relative_error(layer(x), in_float64(layer, x)) < LIMITS[FP32]


@pytest.mark.parametrize("device", SLOW_ON_CPU, indirect=True)
@pytest.mark.parametrize("extents", [(700_001,), (301, 1800), (40, 41, 330)])
def test_a_warp_of_the_narrow_kernels_walks_a_strip_of_many_rows(device, extents):
    """Only a long input gives strips of more than one row, the last of them shorter."""
    layer, x = layer_and_input(Case(extents, FP32, batch=1), 8, device)
    weights, causal = weights_of(layer)[0], len(extents) == 1
    plan = plans.planned(plans.Settings(extents, "single", causal, FP32, False, x.device))
    convolved = torch.randn(1, 8, *extents, device=device)
    u, y = torch.full_like(convolved, torch.nan), torch.full_like(x, torch.nan)
    inputs, norm = (x, weights.qkv, weights.short_conv), (weights.norm_weight, weights.norm_bias)
    plan.forward_op("narrow_gate")(u, *inputs, *norm, hyena.NORM_EPS)
    plan.forward_op("narrow_output")(y, convolved, *inputs, weights.out, None, 0.0)

    qkv = (x.double() @ weights.qkv.double().T).movedim(-1, 1)
    convolution = getattr(torch.nn.functional, f"conv{len(extents)}d")
    qkv = convolution(qkv, weights.short_conv.double(), padding=2 if causal else 1, groups=24)
    q, k, v = qkv[..., : extents[-1]].movedim(1, -1).chunk(3, dim=-1)
    normed = torch.layer_norm(q * k, (8,), *(part.double() for part in norm), hyena.NORM_EPS)
    assert worst_window_error(u.movedim(1, -1), normed) < LIMITS[FP32]
    expected = (convolved.movedim(1, -1) * v) @ weights.out.double().T
    assert worst_window_error(y, expected) < LIMITS[FP32]


@pytest.mark.parametrize("device", SLOW_ON_CPU, indirect=True)
@pytest.mark.parametrize("width", [8, 12])
def test_the_input_may_be_strided_start_anywhere_or_be_in_bf16(device, width):
    layer, x = layer_and_input(Case((16, 16), BF16), width, device)
    strided = x.movedim(-1, 1).contiguous().movedim(1, -1)
    shifted = torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)
    for view in (strided, shifted):
        assert relative_error(run(layer, view, BF16), in_float64(layer, x)) < LIMITS[BF16]
    layer, x = layer.bfloat16(), x.bfloat16()
    assert relative_error(layer(x), in_float64(layer, x)) < LIMITS[BF16]


@pytest.mark.parametrize("device", BOTH, indirect=True)
@pytest.mark.parametrize("width", [8, pytest.param(12, marks=pytest.mark.slow)])
def test_torch_compile_gives_the_eager_result(device, width):
    torch.compiler.reset()
    layer, x = layer_and_input(QUICK, width, device)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    with torch.inference_mode():
        found = [compiled(x) for _ in range(4)]
        assert all(torch.equal(y, found[0]) for y in (*found[1:], layer(x)))


@pytest.mark.parametrize("device", BOTH, indirect=True)
@pytest.mark.parametrize("threads", [1, 2])
def test_a_replay_may_become_a_graph_only_beside_no_other_thread(device, threads, monkeypatch):
    layer, x = layer_and_input(QUICK, 8, device)
    layer(x), layer(x)
    serials = []
    monkeypatch.setattr("threading.active_count", lambda: threads)
    monkeypatch.setattr(loader, "op", lambda *_: lambda *operands: serials.append(operands[-1]))
    layer(x)
    assert [bool(serial) for serial in serials] == [threads == 1]


@pytest.mark.gpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_steady_loop_becomes_one_graph_launch_and_follows_new_values(own_stream, monkeypatch):
    monkeypatch.setattr("threading.active_count", lambda: 1)  # Other tests may have left some.
    layer, x = layer_and_input(QUICK, 8, "cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for _ in range(20):
            layer(x)
        x.normal_()
        layer.mixer.global_conv.shortcut.data.neg_()
        with torch.profiler.profile() as profile:
            y = layer(x)
        assert any("GraphLaunch" in event.name for event in profile.events())
        elsewhere = x.flip(1)
        for found, given in [(y, x), (layer(elsewhere), elsewhere)]:
            assert relative_error(found, in_float64(layer, given)) < LIMITS[FP32]


@pytest.mark.gpu
@pytest.mark.parametrize("width", [8, 12])
@pytest.mark.parametrize("cache_filter", [False, True])
@pytest.mark.parametrize("calls_before", [1, 2, 20])
def test_a_captured_graph_replays_on_new_input(width, cache_filter, calls_before):
    layer, x = layer_and_input(QUICK, width, "cuda", cache_filter=cache_filter)
    loader.forget_uses()
    for _ in range(calls_before):
        layer(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = layer(x)
    x.normal_()
    graph.replay()
    assert relative_error(y, in_float64(layer, x)) < LIMITS[FP32]


@pytest.mark.gpu
@pytest.mark.parametrize(("width", "batch"), [(8, 2**20 + 8), (64, 2**17 + 1)])
@pytest.mark.gpu_memory(gib=48)
def test_offsets_past_2_to_the_31_are_right(width, batch):
    layer, x = layer_and_input(Case((16, 16), BF16, batch=batch), width, "cuda")
    last = run(layer, x, BF16)[-1:].clone()
    assert worst_window_error(last, in_float64(layer, x[-1:])) < LIMITS[BF16]


@pytest.mark.gpu
def test_auto_runs_these_kernels_when_no_gradient_is_needed():
    layer = Hyena(8, 2).cuda()
    with torch.inference_mode(), torch.profiler.profile() as profile:
        layer(torch.randn(1, *QUICK.extents, 8, device="cuda"))
    assert any(event.name.startswith("seqsweep::narrow_gate") for event in profile.events())


@pytest.mark.gpu
def test_the_result_is_an_ordinary_contiguous_tensor():
    layer, x = layer_and_input(QUICK, 8, "cuda")
    y = layer(x)
    assert y.is_contiguous() and y.device == x.device and not y.is_inference()
    with torch.inference_mode():
        assert layer(x).is_inference()


@pytest.mark.gpu
def test_running_out_of_memory_raises_torchs_own_error():
    layer, x = layer_and_input(QUICK, 8, "cuda")
    with pytest.raises(torch.OutOfMemoryError):
        layer(x.expand(2**27, -1, -1, -1))
