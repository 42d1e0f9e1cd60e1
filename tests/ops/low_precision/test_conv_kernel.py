"""The convolution's kernel against float64, to the bit: emulated, and with every plan on a GPU."""

import os
import re
import subprocess
from functools import partial

import pytest
import torch

from support.conv_cases import E4M3, FORMATS, expected, make_call, public_op
from support.planning import points
from sweep.backends.conv import extents
from sweep.core.resources import bundled
from sweep.ops.loading import loader
from sweep.ops.loading.library import COMPILE_FLAGS
from sweep.ops.loading.toolchain import find_toolchain
from sweep.ops.low_precision.conv import native_arguments, native_op, native_plans
from sweep.ops.low_precision.conv_call import ConvCall, checked
from sweep.workloads.conv.reference import decode

CAUSAL = {"cached": 2, "padding": (0, 1, 1)}
GENERAL = {"stride": (2, 1, 3), "padding": (1, 0, 2), "dilation": (1, 2, 2)}
# The shape of x, the filters, their taps, and all else.
FORMS = {
    "causal": ((2, 2, 3, 5, 32), 24, (3, 3, 3), CAUSAL),
    "residual": ((2, 1, 3, 5, 32), 35, (2, 1, 3), CAUSAL | {"residual": True}),
    "padded_cache": ((2, 1, 2, 3, 32), 8, (2, 1, 1), {"cached": 1, "padding": (2, 0, 0)}),
    "ragged_2d": ((2, 9, 7, 96), 70, (3, 3), {"padding": 1}),
    "residual_2d": ((3, 3, 5, 64), 8, (2, 2), {"residual": True, "bias": False}),
    "general": ((1, 4, 7, 9, 64), 16, (2, 3, 3), GENERAL),
    "pointwise": ((3, 2, 5, 6, 160), 40, (1, 1, 1), {}),
    "long_filter": ((1, 6, 30, 32), 8, (2, 27), {"stride": 2}),
    "far_taps": ((1, 2, 700, 32), 8, (1, 3), {"stride": (1, 90), "dilation": (1, 200)}),
}


def make_form(format_, name, device="cpu"):
    x, filters, taps, settings = FORMS[name]
    torch.manual_seed(0)
    return make_call(format_, x, filters, taps, device=device, **settings)


def run(call, plan=None, fast_accum=False):
    loader.load("low_precision/conv")
    out = call.x[0].new_full(checked(call).shape, torch.nan, dtype=torch.bfloat16)
    native_op(call.format)(*native_arguments(call._replace(out=out), fast_accum), plan)
    return out


def plans(call, pattern=""):
    loader.load("low_precision/conv")
    return [name for name in native_plans(call) if re.search(pattern, name)]


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda":
        return "cuda"
    # With few SMs, a block has several tiles, and they are full.
    request.getfixturevalue("emulator").configure(multiprocessors=3)
    return "cpu"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("format_", FORMATS)
def test_each_form_is_exact(format_, form, device):
    call = make_form(format_, form, device)
    wanted = expected(call)
    for plan in plans(call) if device == "cuda" else [None]:
        assert torch.equal(run(call, plan), wanted), plan
        assert device == "cpu" or torch.equal(run(call, plan, fast_accum=True), wanted), plan


@pytest.mark.parametrize(
    ("format_", "pattern", "card"),
    [
        ("fp8", "^256x64.*taps3x3_split1", {"multiprocessors": 1, "reverse": True}),
        ("fp8", "^128x64.*taps1x1_split1", {"multiprocessors": 1}),
        ("fp8", "^128x64.*taps1x3_split5", {"multiprocessors": 5}),
        ("nvfp4", "^256x64.*taps1x3_split3", {"multiprocessors": 3}),
        ("nvfp4", "^64x32.*taps1x1_split1", {"multiprocessors": 1, "reverse": True}),
        ("fp8", "^64x32.*split2", {"multiprocessors": 8, "capability": (10, 0)}),
        ("nvfp4", "^64x32.*split1", {"multiprocessors": 1, "capability": (12, 0)}),
    ],
    ids=str,
)
def test_each_tile_is_exact_on_each_card_and_in_any_order_of_threads(
    format_, pattern, card, emulator
):
    emulator.configure(**card)
    call = make_call(format_, (1, 9, 8, 96), 40, (3, 3), padding=1)
    assert torch.equal(run(call, plans(call, pattern)[0], fast_accum=True), expected(call))


def test_fp8_channels_may_end_after_any_16(device):
    call = make_call("fp8", (1, 4, 4, 112), 8, (1, 1), device=device)
    assert torch.equal(run(call), expected(call))


def test_the_kernel_unpacks_every_code_under_every_scale(device):
    codes = torch.tensor(list(bytes.fromhex("1032547698badcfe")), dtype=torch.uint8)
    scales = torch.arange(256).to(torch.uint8).view(E4M3).view(1, 8, 16, 2)
    x = (codes.repeat(1, 8, 16, 2).to(device), scales.to(device))
    ones = 2 * torch.eye(32, dtype=torch.uint8, device=device).view(32, 1, 1, 32)
    w = (ones[..., 0::2] | ones[..., 1::2] << 4, torch.ones(32, 1, 1, 2, device=device).to(E4M3))
    y = run(ConvCall("nvfp4", x, w, None, None, None, 1, 0, 1, 1.0, None))
    wanted = decode(x, torch.bfloat16)
    wanted[wanted.isnan().any(-1)] = torch.nan
    torch.testing.assert_close(y, wanted, rtol=0, atol=0, equal_nan=True)


def test_small_products_survive_beside_a_large_sum(device):
    """448² comes first and is cancelled last. Hopper's own accumulator drops what lies between."""
    x, w = torch.zeros(2, 1, 1, 1, 192, device=device)
    x[..., 0] = w[..., 0] = x[..., 128] = 448
    w[..., 128] = -448
    x[..., 64:67] = w[..., 64:67] = 1
    call = ConvCall("fp8", (x.to(E4M3),), (w.to(E4M3),), None, None, None, 1, 0, 1, 1.0, None)
    plan = plans(call, "split1")[0]
    assert run(call, plan).item() == 3
    assert device == "cuda" or run(call, plan, fast_accum=True).item() == 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_random_shapes_and_plans_are_exact(seed, device):
    torch.manual_seed(seed)

    def draw(least, most, count=None):
        return torch.randint(least, most + 1, (count,) if count else ()).tolist()

    rank, format_ = draw(2, 3), FORMATS[seed % 2]
    taps, dilation, padding = draw(1, 3, rank), draw(1, 2, rank), draw(0, 2, rank)
    sizes = [gap * (count - 1) + draw(1, 7) for count, gap in zip(taps, dilation, strict=True)]
    x = (draw(1, 3), *sizes, draw(1, 5) * (16 if format_ == "fp8" else 32))
    settings = {"stride": draw(1, 3, rank), "padding": padding, "dilation": dilation}
    settings |= {"cached": draw(0, 2) * (rank - 2), "residual": not draw(0, 2)}
    call = make_call(format_, x, draw(1, 9) * (1 + 7 * draw(0, 1)), taps, device=device, **settings)
    choices = plans(call)
    plan = choices[draw(0, len(choices) - 1)]
    assert torch.equal(run(call, plan, fast_accum=not draw(0, 1)), expected(call)), plan


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["90a", "100a", "120a"])
def test_no_kernel_spills_or_serialises_its_products(architecture):
    csrc = bundled("csrc")
    target = f"-gencode=arch=compute_{architecture},code=sm_{architecture}"
    command = [find_toolchain().nvcc, *COMPILE_FLAGS, target, f"-I{csrc}", "-Xptxas=-v", "-cubin"]
    done = subprocess.run(
        [*command, csrc / "low_precision/conv/conv.cu", "-o", os.devnull],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"(\d+) bytes stack frame", done.stderr)) == {"0"}
    assert "Performance Loss" not in done.stderr and "ignored" not in done.stderr
    # With fewer at its start, the largest fp8 tile would wait for ever to take its registers.
    traded = re.search(r"FormatE0ELi4E.*?Used (\d+) registers", done.stderr, re.DOTALL)
    assert architecture != "90a" or traded[1] == "96"


def experiment_calls(name):
    for point in points(f"+experiment={name}"):
        p, sizes = point.params, extents(point.params)
        if point.series == "native":
            frames = [p["frames"]] if p["data_dim"] == 3 else []
            x = (p["batch_size"], *frames, p["resolution"], p["resolution"], p["in_channels"])
            taps = [p["kernel_size"]] * p["data_dim"]
            settings = {"cached": p["cached_frames"], "residual": p["residual"], "device": "cuda"}
            call = make_call(
                p["dtype"], x, p["out_channels"], taps, padding=sizes.padding, **settings
            )
            yield f"{point.case_name} N{x[0]} C{x[-1]}{' residual' * p['residual']}", call


@pytest.mark.gpu
@pytest.mark.parametrize("experiment", ["world_model_conv", "conv3d_fp8"])
def test_the_experiments_shapes_are_exact(experiment, workdir):
    for name, call in experiment_calls(experiment):
        assert torch.equal(public_op(call, backend="native"), expected(call)), name


@pytest.mark.gpu
@pytest.mark.parametrize("format_", FORMATS)
def test_calls_on_several_streams_each_see_their_own_last_result(format_):
    def chain():
        call = make_call(format_, (1, 4, 16, 16, 128), 128, (3, 3, 3), device="cuda", **CAUSAL)
        return call, expected(call).movedim(-1, 1).contiguous(), plans(call, "split[2-8]")[0]

    chains = [chain() for _ in range(4)]
    totals = [torch.zeros_like(term) for _, term, _ in chains]
    streams = [torch.cuda.Stream() for _ in chains]
    torch.cuda.synchronize()
    for _ in range(50):
        for (call, _, plan), total, stream in zip(chains, totals, streams, strict=True):
            with torch.cuda.stream(stream):
                arguments = native_arguments(call._replace(residual=total, out=total), False)
                native_op(format_)(*arguments, plan)
    torch.cuda.synchronize()
    for (_, term, _), total in zip(chains, totals, strict=True):
        assert torch.equal(total, sum([term] * 50))


@pytest.mark.gpu
@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.gpu_memory(gib=24)
def test_offsets_past_32_bits(format_):
    sample = make_call(format_, (1, 128, 128, 128), 128, (3, 3), padding=1, device="cuda")
    x = tuple(part.new_zeros(4100, *part.shape[1:]) for part in sample.x)
    for part, last in zip(x, sample.x, strict=True):
        part[-1:] = last
    assert torch.equal(run(sample._replace(x=x))[-1:], expected(sample))


def replay_us(function, count=20):
    function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(count):
            function()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return 1e3 * min(map(torch.cuda.Event.elapsed_time, events, events[1:])) / count


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("experiment", ["world_model_conv", "conv3d_fp8"])
def test_the_chosen_plan_is_near_the_fastest(experiment, workdir):
    """Prints the table from which to tune csrc/low_precision/conv/plan.cpp: run it with -s."""
    losses = {}
    for name, call in experiment_calls(experiment):
        call = call._replace(out=run(call))
        op, arguments = native_op(call.format), native_arguments(call, False)
        times = {plan: replay_us(partial(op, *arguments, plan)) for plan in plans(call)[:24]}
        ranked, chosen = sorted(times, key=times.get), next(iter(times))
        print(name, *(f"{plan} {times[plan]:.1f} µs" for plan in (chosen, *ranked[:3])), sep=" | ")
        losses[name] = times[chosen] / times[ranked[0]]
    assert {name: loss for name, loss in losses.items() if loss > 1.15} == {}
