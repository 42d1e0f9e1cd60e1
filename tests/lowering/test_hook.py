"""The passes inside Inductor itself. On a CPU, a graph is slow to compile if it needs C++."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.utils import run_and_get_code

from support.lowering import assert_agrees, counting, with_a_kernel
from sweep import lowering
from sweep.lowering import hook
from sweep.ops.broadcast_matmul.forms import broadcast_matmul_torch
from sweep.ops.long_conv.pytorch import fftconv_torch

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
SLOW_CPU = pytest.param("cpu", marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()
    torch.manual_seed(0)


def matrices(**settings):
    return torch.randn(32, 48, **settings), torch.randn(48, 40, **settings)


def test_options_leave_one_library_call():
    compiled = torch.compile(broadcast_matmul_torch, options=lowering.options())
    a, b = matrices()
    with counting() as counts:
        y, (code,) = run_and_get_code(compiled, a, b)
    torch.testing.assert_close(y, a @ b)
    assert counts == {"matmul": 1}
    assert code.count("extern_kernels.mm(") == 1 and "cpp_fused" not in code


def test_enabled_keeps_the_users_own_pass_and_restores_it():
    seen = []

    def own(graph):
        seen.extend(node.target for node in graph.nodes)

    with config.patch(pre_grad_custom_pass=own), counting() as counts:
        with lowering.enabled(), lowering.enabled():
            assert_agrees(torch.compile(broadcast_matmul_torch), torch.matmul, *matrices())
        assert config.pre_grad_custom_pass is own
    assert counts == {"matmul": 1} and seen.count("sum") == 1


def test_a_cached_graph_is_counted_again_and_is_dropped_when_the_source_changes(monkeypatch):
    def compile_anew():
        torch.compiler.reset()
        before = counters["aot_autograd"]["autograd_cache_hit"]
        torch.compile(broadcast_matmul_torch, options=lowering.options())(*matrices())
        return counters["aot_autograd"]["autograd_cache_hit"] - before

    compile_anew()
    with counting() as counts:
        assert compile_anew() == 1
    assert counts == {"matmul": 1}
    edited = os.urandom(8).hex()
    monkeypatch.setattr(hook, "_traced_source_hash", lambda: edited)
    assert compile_anew() == 0


PROGRAM = """
import contextlib, json, sys, torch
from torch._dynamo.utils import counters
from support.lowering import with_a_kernel
from sweep import lowering
from sweep.ops.long_conv.pytorch import fftconv_torch

def function(u, h, b):
    y = fftconv_torch(u, h, None, causal=True)
    return (y[0, :, :, None] * b).sum(1)

torch.manual_seed(0)
inputs = torch.randn(1, 4, 16), torch.randn(1, 4, 16), torch.randn(16, 8)
for setting in sys.argv[1:]:
    torch.compiler.reset()
    counters.clear()
    before = lowering.stats()["rewrites"]
    with with_a_kernel() if setting != "no_kernel" else contextlib.nullcontext([]) as signals:
        y = torch.compile(function, options={} if setting == "off" else lowering.options())(*inputs)
    torch.testing.assert_close(y, function(*inputs), atol=1e-4, rtol=1e-4)
    hits = counters["aot_autograd"]["autograd_cache_hit"]
    print(json.dumps([hits, len(signals), sorted(lowering.stats()["rewrites"] - before)]))
"""


@pytest.mark.slow
def test_a_new_process_finds_the_right_graph_for_each_setting_in_a_warm_cache(tmp_path):
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    variables = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(paths)}

    def process(*settings):
        command = [sys.executable, "-c", PROGRAM, *settings]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return dict(zip(settings, map(json.loads, done.stdout.splitlines()), strict=True))

    outcomes = {"on": [1, ["fftconv", "matmul"]], "off": [0, []], "no_kernel": [0, ["matmul"]]}
    assert process("on", "off", "no_kernel") == {k: [0, *v] for k, v in outcomes.items()}
    assert process("no_kernel", "off", "on") == {k: [1, *v] for k, v in outcomes.items()}


@pytest.mark.parametrize("device", [SLOW_CPU, CUDA])
@pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_a_dynamic_product_trains_under_autocast(device, dtype, limit):
    compiled = torch.compile(broadcast_matmul_torch, dynamic=True, options=lowering.options())
    a, b = matrices(device=device, dtype=dtype, requires_grad=True)
    with counting() as counts:
        for inputs in ((a, b), (a[:9], b)):
            assert_agrees(
                compiled,
                broadcast_matmul_torch,
                *inputs,
                limit=limit,
                mode=lambda: torch.autocast(device, torch.bfloat16),
            )
    assert counts == {"matmul": 1}


@pytest.mark.slow
def test_a_chain_with_sizes_marked_dynamic_trains_on_the_kernel():
    def chain(u, h):
        size = (u.shape[2] + 2, u.shape[3] + 2)
        spectrum = torch.fft.rfft2(u, size) * torch.fft.rfft2(h, size)
        return torch.fft.irfft2(spectrum, size)[..., 2:, 2:]

    compiled = torch.compile(chain, options=lowering.options())

    def marked(u, h):
        torch._dynamo.mark_dynamic(u, [0, 2, 3])
        return compiled(u, h)

    h = torch.randn(1, 3, 5, 5, requires_grad=True)
    with with_a_kernel() as signals, counting() as counts:
        for shape in [(2, 3, 8, 9), (4, 3, 11, 6)]:
            assert_agrees(marked, chain, torch.randn(shape, requires_grad=True), h)
    assert counts == {"fftconv": 1} and len(signals) == 6


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "dynamic"),
    [("ours", False), ("fftconv2d_fp32_blh", False), ("fftconv2d_fp32_bhl", True)],
)
def test_a_chain_runs_on_the_cards_kernel(name, dynamic):
    u, h = (torch.randn(n, 8, r, r, device="cuda").bfloat16() for n, r in ((2, 24), (1, 47)))
    u, h = u.requires_grad_(), h.requires_grad_()
    function = functools.partial(fftconv_torch, shortcut=None, causal=False)
    if name != "ours":
        function = getattr(pytest.importorskip("nvsubquadratic.ops.fftconv"), name)
    if name.endswith("blh"):
        u, h = (x.movedim(1, -1).contiguous() for x in (u, h))
    with counting() as counts:
        compiled = torch.compile(function, dynamic=dynamic, options=lowering.options())
        assert_agrees(compiled, function, u, h, limit=1e-2)
    assert counts == {"fftconv": 1}
