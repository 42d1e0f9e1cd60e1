"""The backends `mamba_ssm` and `segmented`."""

import copy
import functools
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from support.measuring import checked, make_bench, make_point
from support.packages import only_these_files
from support.stock_mamba import imitated, interpreted
from support.tensor_errors import relative_error, worst_window_error
from sweep.backends import choose_backend
from sweep.backends import mamba as limits
from sweep.core.device import CARDS
from sweep.layers import Mamba
from sweep.ops.dispatch.availability import load_failure
from sweep.ops.mamba import stock as stock_mamba

K, M = 2**10, 2**20
CHUNK = limits.STOCK_CHUNK
H200 = CARDS["h200"].device


@pytest.fixture(params=[imitated, pytest.param(interpreted, marks=pytest.mark.slow)])
def package(request, monkeypatch):
    """mamba-ssm's module on a CPU, with pieces of one chunk."""
    monkeypatch.setattr(limits, "PIECE_ELEMENTS", 1)
    torch.manual_seed(0)
    with request.param() as module:
        yield module


@pytest.fixture
def on_gpu():
    if (failure := load_failure(limits.MAMBA_SSM)) is not None:
        pytest.skip(failure)
    torch.manual_seed(0)
    return torch.device("cuda")


def in_float64(layer):
    plain = copy.deepcopy(layer).double()
    plain.backend = "torch"
    return plain


def golden_error(backend, device):
    path = Path(__file__).parents[2] / "golden" / "mamba_2d.npz"
    tensors = {key: torch.from_numpy(a).to(device) for key, a in np.load(path).items()}
    x, y = tensors.pop("x"), tensors.pop("y")
    layer = Mamba(8, headdim=8, backend=backend).to(device)
    layer.load_state_dict(tensors)
    with torch.inference_mode():
        return relative_error(layer(x), y)


def forget_the_scan_state(monkeypatch, module):
    sound = module.mamba_split_conv1d_scan_combined

    def forgetful(*arguments, initial_states, **named):
        return sound(*arguments, initial_states=None, **named)

    monkeypatch.setattr(module, "mamba_split_conv1d_scan_combined", forgetful)


def forget_the_conv_state(monkeypatch, module):
    sound = stock_mamba._resume

    def forgetful(before, *others):
        return sound(None if before is None else torch.zeros_like(before), *others)

    monkeypatch.setattr(stock_mamba, "_resume", forgetful)


@pytest.mark.parametrize("backend", ["mamba_ssm", "segmented"])
def test_it_gives_the_output_that_mamba_ssm_gave_on_a_gpu(package, backend):
    assert golden_error(backend, "cpu") < 3e-3


@pytest.mark.parametrize(
    ("backend", "batch", "length"),
    [("mamba_ssm", 1, 1), ("mamba_ssm", 2, CHUNK + 9), ("segmented", 2, 2 * CHUNK + 1)],
)
def test_its_output_and_gradients_are_those_of_the_plain_block(package, backend, batch, length):
    layer = Mamba(8, headdim=8, expand=1, causal=True, backend=backend)
    layer.core_layer.A_log.data.fill_(-3)  # A memory of several pieces.
    x, upstream = torch.randn(2, batch, length, 8)

    def results(layer, x):
        y = layer(x.requires_grad_())
        return y, *torch.autograd.grad(y, [x, *layer.parameters()], upstream.to(x.dtype))

    for got, exact in zip(results(layer, x), results(in_float64(layer), x.double()), strict=True):
        assert torch.dist(got.double(), exact) <= 5e-4 * exact.norm() + 1e-9


@pytest.mark.parametrize(
    "chosen", [{"dtype": "bf16"}, {"dtype": "fp16", "backward": True, "causal": True}], ids=str
)
def test_sound_pieces_pass_the_whole_check(package, chosen):
    bench = make_bench(make_point("mamba", "segmented", resolution=CHUNK + 40, **chosen))
    row, warnings = checked(bench)
    assert (row["status"], row["checked"], warnings) == ("ok", "full", []), row["detail"]
    assert bench.columns() == {"variant": "pieces of 256"}


@pytest.mark.parametrize("forget", [forget_the_scan_state, forget_the_conv_state])
def test_dropping_either_carried_state_is_a_mismatch(package, forget, monkeypatch):
    point = make_point("mamba", "segmented", resolution=CHUNK + 64, causal=True)
    with monkeypatch.context() as patch:
        forget(patch, package)
        row, warnings = checked(make_bench(point))
    assert (row["status"], warnings) == ("mismatch", [])
    assert f"tokens {CHUNK} to" in row["detail"]


@pytest.mark.parametrize("direction", ["core_layer", "core_layer_rev"])
@pytest.mark.parametrize("side", [-1, 0])
def test_the_check_sees_one_token_on_either_side_of_an_edge(direction, side, monkeypatch):
    def spoil(block, inputs, y):
        return y.index_fill(1, torch.tensor(3 * CHUNK + side), 0)

    monkeypatch.setattr(limits, "PIECE_ELEMENTS", 1)
    with imitated():
        bench = make_bench(make_point("mamba", "segmented", resolution=8 * CHUNK + 7))
        getattr(bench.layer, direction).register_forward_hook(spoil)
        assert checked(bench)[0]["status"] == "mismatch"


@pytest.mark.slow
@pytest.mark.parametrize("backward", [False, True])
def test_pieces_run_inside_a_compiled_layer(backward, monkeypatch):
    monkeypatch.setattr(limits, "PIECE_ELEMENTS", 1)
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="aot_eager"))
    point = make_point("mamba", "segmented", resolution=300, compile=True, backward=backward)
    with imitated():
        row, warnings = checked(make_bench(point))
    assert (row["status"], warnings) == ("ok", []), row["detail"]


def test_pieces_keep_only_the_input_and_their_states_for_the_backward_pass(monkeypatch):
    monkeypatch.setattr(limits, "PIECE_ELEMENTS", 1)
    layer, x = Mamba(8, headdim=8, causal=True, backend="segmented"), torch.randn(1, 4 * CHUNK, 8)
    kept = []
    with imitated(), torch.autograd.graph.saved_tensors_hooks(kept.append, lambda _: None):
        layer(x)
    assert 0 < sum(tensor.numel() for tensor in kept) < 4 * x.numel()


@pytest.mark.parametrize(
    ("chosen", "backend", "cause"),
    [
        ({"resolution": 4 * M - 64}, "mamba_ssm", ""),
        ({"resolution": 4 * M}, "segmented", "at most 4,194,240 tokens"),
        ({"data_dim": 3, "resolution": 256}, "segmented", "at most 4,194,240 tokens"),
        ({"hidden_dim": 512, "resolution": 512 * K}, "mamba_ssm", ""),
        ({"hidden_dim": 512, "resolution": M}, "segmented", "below 2^31"),
        ({"resolution": M, "batch_size": 8}, "segmented", "below 2^31"),
        ({"resolution": 16, "batch_size": 32 * K}, "torch", "a batch whose pieces"),
        ({"hidden_dim": 6, "mamba_headdim": 4}, "torch", "a multiple of 8"),
    ],
    ids=str,
)
def test_the_plan_knows_where_the_stock_kernels_end(chosen, backend, cause):
    params = make_point("mamba", backward=True, **chosen).params
    choice = choose_backend("mamba", "auto", params, H200, lambda _: None)
    assert choice.backend == backend
    assert cause in choice.detail


@pytest.mark.parametrize(
    ("broken", "error"),
    [
        ("mamba_ssm/__init__.py", "selective_scan_cuda.so: undefined symbol: _ZN3c10"),
        ("causal_conv1d/cpp_functions.py", "No module named causal_conv1d_cuda"),
    ],
)
def test_a_half_installed_package_is_unavailable_with_its_error(tmp_path, broken, error):
    modules = ("mamba_ssm.__init__", "causal_conv1d.__init__", *limits.SEGMENTED.imports)
    files = {f"{module.replace('.', '/')}.py": "" for module in modules}
    with only_these_files(tmp_path, files | {broken: f"raise ImportError({error!r})"}):
        found = choose_backend("mamba", "segmented", make_point("mamba").params, H200, load_failure)
    assert found.status == "unavailable"
    assert error in found.detail and "--force-reinstall" in found.detail


# mamba-ssm tunes its kernels for each head size and dtype, so these tests share one of each.


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["mamba_ssm", "segmented"])
def test_it_matches_float64_on_a_gpu_and_replays_from_a_graph(on_gpu, backend, monkeypatch):
    monkeypatch.setattr(limits, "PIECE_ELEMENTS", 2**23)
    layer = Mamba(8, headdim=8, backend=backend).cuda().requires_grad_(False)
    x = torch.randn(2, 300, 333, 8, device=on_gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
        layer(x)
        with torch.cuda.graph(graph):
            y = layer(x)
        x.normal_()
        graph.replay()
    assert worst_window_error(y, in_float64(layer)(x.double())) < 2e-2


@pytest.mark.gpu
@pytest.mark.parametrize("forget", [None, forget_the_scan_state, forget_the_conv_state])
def test_on_a_gpu_only_pieces_that_carry_both_states_pass(on_gpu, forget, monkeypatch):
    if forget is not None:
        forget(monkeypatch, sys.modules[limits.SEGMENTED.imports[0]])
    row, warnings = checked(make_bench(make_point("mamba", "segmented", resolution=2 * M), on_gpu))
    assert (row["status"], warnings) == ("mismatch" if forget else "ok", []), row["detail"]


@pytest.mark.gpu
def test_16m_tokens_take_the_memory_of_one_piece(on_gpu):
    layer = Mamba(8, headdim=8, backend="segmented").cuda()
    x = torch.randn(1, 16 * M, 8, device=on_gpu)
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16):
        assert layer(x).isfinite().all()
    assert torch.cuda.max_memory_allocated() - held < 6 * 2**30


@pytest.mark.gpu
@pytest.mark.slow
def test_on_a_gpu_gradients_pass_between_pieces(on_gpu, monkeypatch):
    monkeypatch.setattr(limits, "PIECE_ELEMENTS", 2**21)
    point = make_point("mamba", "segmented", resolution=20 * K, backward=True)
    row, warnings = checked(make_bench(point, on_gpu))
    assert (row["status"], warnings) == ("ok", []), row["detail"]


@pytest.mark.gpu
@pytest.mark.slow
def test_on_a_gpu_fp32_gives_the_golden_output(on_gpu):
    assert golden_error("mamba_ssm", on_gpu) < 3e-3
