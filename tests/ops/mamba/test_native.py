"""Mamba's backend `native`, on the emulator and on a GPU."""

import copy
from typing import NamedTuple

import pytest
import torch

from support.measuring import checked, make_bench, make_point
from support.tensor_errors import relative_error, worst_window_error
from sweep.backends import choose_backend
from sweep.backends import mamba as limits
from sweep.core.device import CARDS
from sweep.layers import Mamba
from sweep.ops.loading import loader
from sweep.ops.mamba import native

BF16, FP16 = torch.bfloat16, torch.float16
LIMITS = {BF16: 1.2e-2, FP16: 2e-3}
K, M = 2**10, 2**20


class Case(NamedTuple):
    hidden: int
    headdim: int
    dtype: torch.dtype = BF16
    expand: int = 2
    state: int = 128


NARROW, WIDE = Case(8, 8), Case(32, 32)
OTHERS = [
    Case(8, 16, FP16),
    Case(16, 8),
    Case(16, 16, FP16, expand=1),
    Case(8, 32, expand=4),
    Case(24, 24, FP16),
    Case(72, 8),
    Case(80, 16),
    Case(96, 96, FP16),
    Case(128, 128),
    Case(8, 8, state=64),
    Case(64, 64, state=64),
    Case(24, 8, FP16, state=64),
]


@pytest.fixture(params=["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(0)
    if request.param == "gpu":
        return torch.device("cuda")
    request.getfixturevalue("emulator").configure(multiprocessors=3)
    return torch.device("cpu")


@pytest.fixture
def short_pieces(monkeypatch):
    monkeypatch.setattr(native, "piece_length", lambda *_: 64)


def layer_of(case, device, **options):
    """With a memory of many chunks, and no weight left at 1."""
    sizes = {"headdim": case.headdim, "expand": case.expand, "state_size": case.state}
    layer = Mamba(case.hidden, backend="native", **sizes, **options)
    for name, weight in layer.named_parameters():
        if name.endswith(("norm.weight", ".D")):
            weight.data.uniform_(0.5, 1.5)
        elif name.endswith("A_log"):
            weight.data.uniform_(-2, 2)
        elif name.endswith("conv1d.bias"):
            weight.data += 0.5
    return layer.to(device).requires_grad_(False)


def run(layer, x, dtype):
    with torch.autocast(x.device.type, dtype):
        return layer(x)


def error(layer, x, dtype):
    y = run(layer, x, dtype)
    plain = copy.deepcopy(layer).double()
    plain.backend = "torch"
    assert y.dtype == dtype
    return worst_window_error(y, plain(x.double()))


@pytest.mark.parametrize("case", [NARROW, WIDE], ids=str)
@pytest.mark.parametrize(
    ("batch", "length"), [(1, 1), (3, 2), (2, 16), (2, 37), (1, 310), (40, 17)]
)
def test_it_matches_float64_in_every_window(device, case, batch, length):
    x = torch.randn(batch, length, case.hidden, device=device)
    assert error(layer_of(case, device), x, case.dtype) < LIMITS[case.dtype]


@pytest.mark.slow
@pytest.mark.parametrize("case", OTHERS, ids=str)
def test_every_kind_of_head_matches_float64(device, case):
    x = torch.randn(2, 75, case.hidden, device=device)
    assert error(layer_of(case, device), x, case.dtype) < LIMITS[case.dtype]


@pytest.mark.parametrize(("batch", "length"), [(1, 65), (2, 162), (5, 20)])
def test_pieces_carry_the_conv_and_the_state(device, short_pieces, batch, length):
    x = torch.randn(batch, length, WIDE.hidden, device=device)
    assert error(layer_of(WIDE, device), x, BF16) < LIMITS[BF16]


@pytest.mark.parametrize("case", [NARROW, WIDE], ids=str)
def test_a_layer_in_16_bits_takes_a_strided_input(device, case):
    layer = layer_of(case, device, causal=True).bfloat16()
    x = torch.randn(2, case.hidden, 21, device=device, dtype=BF16).mT
    assert error(layer, x, BF16) < LIMITS[BF16]


@pytest.mark.parametrize("case", [NARROW, WIDE], ids=str)
def test_steps_of_nothing_and_huge_ones_stay_finite(device, case):
    layer = layer_of(case, device, causal=True)
    layer.core_layer.dt_bias.copy_(torch.tensor([-200.0, 60.0]))
    assert error(layer, torch.randn(1, 50, case.hidden, device=device), BF16) < LIMITS[BF16]


@pytest.mark.parametrize("case", [NARROW, WIDE], ids=str)
def test_it_is_one_op_in_a_compiled_graph(device, case):
    torch.compiler.reset()
    layer, x = layer_of(case, device), torch.randn(1, 4, 5, case.hidden, device=device)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert torch.equal(run(compiled, x, BF16), run(layer, x, BF16))


@pytest.mark.parametrize("dropped", [1, 5, 7, 9, 15])
def test_a_state_dropped_between_two_chunks_is_a_mismatch(device, monkeypatch, dropped):
    """Each piece is one chunk, and there are 8 in each direction."""
    real, calls = loader.op, []

    def op(library, name, constants):
        def forgetful(*arguments):
            calls.append(arguments[5])
            if (len(calls) - 1) % 16 == dropped:
                arguments[5].zero_()
            real(library, name, constants)(*arguments)

        return forgetful if name == "mamba_scan" else real(library, name, constants)

    monkeypatch.setattr(native, "piece_length", lambda *_: limits.NATIVE_CHUNK)
    point = make_point("mamba", "native", hidden_dim=32, mamba_headdim=32, resolution=128)
    if dropped == 1:
        assert checked(make_bench(point, device))[0]["status"] == "ok"
    monkeypatch.setattr(loader, "op", op)
    assert checked(make_bench(point, device))[0]["status"] == "mismatch"


@pytest.mark.parametrize(
    ("changes", "backend"),
    [
        ({}, "native"),
        ({"backward": True}, "mamba_ssm"),
        ({"dtype": "fp32"}, "mamba_ssm"),
        ({"mamba_headdim": 4}, "mamba_ssm"),
        ({"hidden_dim": 12}, "mamba_ssm"),
        ({"state_size": 64}, "native"),
        ({"state_size": 16}, "mamba_ssm"),
    ],
    ids=str,
)
def test_auto_takes_it_wherever_it_can(changes, backend):
    params = make_point("mamba", **changes).params
    card = CARDS["gb200"].device
    assert choose_backend("mamba", "auto", params, card, lambda _: None).backend == backend


def test_any_trained_weight_rules_it_out(device):
    layer = layer_of(NARROW, device)
    layer.core_layer_rev.D.requires_grad_()
    with pytest.raises(RuntimeError, match="has no backward pass"):
        run(layer, torch.randn(1, 4, 8, device=device), BF16)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "chosen",
    [
        {"resolution": 4 * M + 3},
        {"resolution": 300 * K + 1, "hidden_dim": 512, "mamba_headdim": 64},
        {
            "resolution": 5000,
            "hidden_dim": 256,
            "mamba_headdim": 128,
            "batch_size": 3,
            "dtype": "fp16",
        },
    ],
    ids=str,
)
def test_a_long_input_passes_the_whole_check(chosen):
    row, warnings = checked(
        make_bench(make_point("mamba", "native", **chosen), torch.device("cuda"))
    )
    assert (row["status"], row["checked"], warnings) == ("ok", "full", []), row["detail"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("case", "batch"), [(NARROW, 2**17 + 8), (Case(512, 64), 2**11 + 1)], ids=str
)
@pytest.mark.gpu_memory(gib=24)
def test_offsets_past_2_to_the_31_are_right(case, batch):
    layer = layer_of(case, "cuda")
    x = torch.randn(batch, 2048, case.hidden, device="cuda")
    assert relative_error(run(layer, x, BF16)[-1:], run(layer, x[-1:], BF16)) < 5e-3


@pytest.mark.gpu
@pytest.mark.parametrize("case", [NARROW, WIDE], ids=str)
def test_a_captured_graph_replays_on_new_input(case):
    layer, x = layer_of(case, "cuda").bfloat16(), torch.randn(2, 999, case.hidden).to("cuda", BF16)
    layer(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = layer(x)
    x.normal_()
    graph.replay()
    assert torch.equal(y, layer(x))
