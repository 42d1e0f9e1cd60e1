import cmath
import copy
import functools

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend
from torch.nn.attention.flex_attention import create_block_mask

from support.measuring import make_point
from support.packages import only_these_files
from support.tensor_errors import relative_error, worst_window_error
from sweep.backends import FAMILIES, choose_backend
from sweep.core.device import CARDS, Device
from sweep.layers import Attention
from sweep.ops.attention import flex
from sweep.ops.attention.mask import Mask
from sweep.ops.attention.rope import rotate
from sweep.ops.dispatch.availability import load_failure

PARTS = ("num_blocks", "indices")
H100, GB200 = CARDS["h100"].device, CARDS["gb200"].device
RTX_5090 = Device("cuda", "NVIDIA GeForce RTX 5090", 31, (12, 0))
T4 = Device("cuda", "Tesla T4", 15, (7, 5))


def require(backend):
    if (failure := load_failure(FAMILIES["attention"][backend])) is not None:
        pytest.skip(failure)


def in_float64(layer, x):
    plain = copy.deepcopy(layer).double()
    plain.backend = "sdpa"
    return plain(x.double())


def test_each_axis_turns_its_own_block_of_a_head():
    heads = torch.randn(1, 3, 4, 5, 2, 12, dtype=torch.float64)
    position = (2, 1, 4)
    before, after = heads[0][position][1].tolist(), rotate(heads)[0][position][1].tolist()
    for axis in range(3):
        for i in range(2):
            low, high = 4 * axis + i, 4 * axis + i + 2
            turn = cmath.exp(1j * position[axis] * 10000 ** (-i / 2))
            expected = complex(before[low], before[high]) * turn
            assert complex(after[low], after[high]) == pytest.approx(expected)


def test_the_angle_is_exact_after_a_million_tokens():
    last = 2**20 - 1
    turned = rotate(torch.tensor([0.0, 1, 0, 0]).expand(1, last + 1, 1, 4))[0, last, 0].tolist()
    assert complex(turned[1], turned[3]) == pytest.approx(cmath.exp(1j * last / 100), abs=1e-6)


@pytest.mark.parametrize("causal", [False, True])
def test_a_head_of_odd_size_gives_the_softmax_of_cosines(causal):
    layer, x = Attention(6, 1, 2, causal=causal), torch.randn(2, 11, 6)
    q, k, v = layer.qkv_proj(x).view(2, 11, 3, 2, 3).permute(2, 0, 3, 1, 4)
    weights = (F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).mT).exp()
    weights = weights.tril() if causal else weights
    mixed = (weights / weights.sum(-1, keepdim=True)) @ v
    assert relative_error(layer(x), layer.out_proj(mixed.transpose(1, 2).flatten(2))) < 1e-5


@pytest.mark.parametrize("rope", [False, True])
def test_a_token_of_zeros_gives_no_nan_in_fp16(rope):
    with torch.autocast("cpu", torch.float16):
        assert Attention(8, 1, 2, rope=rope)(torch.zeros(1, 4, 8)).isfinite().all()


@pytest.mark.parametrize("length", [100, 384, 500])
def test_the_causal_block_mask_names_the_blocks_that_torch_finds(length):
    ours = flex.causal_block_mask(length, torch.device("cpu"))
    padded = -(-length // 128) * 128
    found = create_block_mask(ours.mask_mod, None, None, padded, padded, device="cpu")

    def blocks(mask, kind):
        counts, indices = (getattr(mask, f"{kind}_{part}")[0, 0] for part in PARTS)
        return [sorted(row[:count].tolist()) for count, row in zip(counts, indices, strict=True)]

    for kind in ("kv", "full_kv", "q", "full_q"):
        assert blocks(ours, kind) == blocks(found, kind)


@pytest.mark.slow
def test_a_compiled_window_follows_the_extents_of_each_call():
    torch.compiler.reset()
    layer = Attention(8, 2, 2, num_kv_heads=1, window=4)
    compiled = torch.compile(layer, backend="eager")
    for extents in ((5, 9), (3, 4), (50, 44)):  # in one tile, all in reach, and in many tiles
        x = torch.randn(2, *extents, 8)
        with torch.no_grad():
            assert relative_error(compiled(x), layer(x)) < 1e-5


def test_flex_is_compiled_for_every_shape_of_a_sweep(monkeypatch):
    graphs = []

    def count(graph, inputs):
        graphs.append(graph)
        return lambda q, *_: (q,)

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=count))
    monkeypatch.setattr(flex, "_compiled_core", flex._compiled_core.__wrapped__)
    torch.compiler.reset()
    with torch._dynamo.config.patch(recompile_limit=1, accumulated_recompile_limit=1):
        for length in (16, 32, 64, 16):
            flex.flex(*torch.ones(3, 1, length, 1, 16), Mask())
    torch.compiler.reset()
    assert len(graphs) == 3


@pytest.mark.parametrize(
    ("backend", "size", "device", "cause"),
    [
        ("fa2", 4, H100, None),
        ("fa2", 264, H100, "at most 256"),
        ("fa2", 64, T4, "capability 8.0"),
        ("flex", 264, H100, "at most 256"),
        ("fa4", 192, H100, None),
        ("fa4", 192, GB200, "up to 128"),
        ("fa4", 256, GB200, None),
        ("fa4", 256, RTX_5090, "up to 128"),
    ],
)
def test_the_plan_knows_the_head_sizes_and_cards_of_a_backend(backend, size, device, cause):
    params = make_point("attention", hidden_dim=2 * size).params
    found = choose_backend("attention", backend, params, device, lambda _: None)
    assert found.status == ("unsupported" if cause else None)
    assert (cause or "") in found.detail


@pytest.mark.parametrize(
    ("size", "backward", "backend"),
    [(16, False, "fa4"), (16, True, "sdpa"), (160, True, "sdpa"), (128, True, "fa4")],
)
def test_auto_trains_on_fa4_only_where_its_backward_pass_compiles(size, backward, backend):
    params = make_point("attention", hidden_dim=2 * size, backward=backward).params
    assert choose_backend("attention", "auto", params, H100, lambda _: None).backend == backend


@pytest.mark.parametrize(
    ("files", "present", "absent"),
    [
        (["__init__", "flash_attn_interface", "cute/__init__"], "fa2", "fa4"),
        (["cute/__init__", "cute/flash_fwd_sm90"], "fa4", "fa2"),
    ],
)
def test_neither_flash_attention_passes_for_the_other(tmp_path, files, present, absent):
    with only_these_files(tmp_path, {f"flash_attn/{name}.py": "" for name in files}):
        assert load_failure(FAMILIES["attention"][present]) is None
        assert "No module named" in load_failure(FAMILIES["attention"][absent])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("backend", "hidden", "extents", "causal", "dtype"),
    [
        ("sdpa", 8, (40, 50), False, torch.bfloat16),
        ("sdpa", 6, (1000,), True, torch.float32),
        ("flex", 64, (20, 30), False, torch.bfloat16),
        ("flex", 64, (600,), True, torch.float16),
        ("fa4", 128, (600,), True, torch.bfloat16),
        ("fa4", 256, (20, 30), False, torch.bfloat16),
        ("fa2", 8, (40, 50), False, torch.bfloat16),
        ("fa2", 256, (600,), True, torch.float16),
    ],
)
def test_a_backend_matches_float64_and_replays_from_a_graph(
    backend, hidden, extents, causal, dtype
):
    require(backend)
    layer = Attention(hidden, len(extents), 2, causal=causal, backend=backend).cuda()
    x = torch.randn(2, *extents, hidden, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.inference_mode(), torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
        layer(x)
        with torch.cuda.graph(graph):
            y = layer(x)
        x.normal_()
        graph.replay()
    limit = 1e-4 if dtype == torch.float32 else 2e-2
    assert worst_window_error(y, in_float64(layer, x)) < limit


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["flex", "fa4", "fa2"])
def test_a_causal_backend_has_the_gradients_of_sdpa(backend):
    require(backend)
    layer = Attention(128, 1, 2, causal=True, backend=backend).cuda()
    x = torch.randn(1, 300, 128, device="cuda", requires_grad=True)
    with torch.autocast("cuda", torch.bfloat16):
        (got,) = torch.autograd.grad(layer(x).float().square().sum(), x)
    (expected,) = torch.autograd.grad(in_float64(layer, x).square().sum(), x)
    assert relative_error(got, expected) < 2e-2


@pytest.mark.gpu
def test_flex_stays_compiled_past_the_recompile_limit():
    layer = Attention(32, 1, 2, backend="flex").cuda()
    with torch._dynamo.config.patch(recompile_limit=1), torch.inference_mode():
        layer(torch.randn(1, 256, 32, device="cuda"))
        x = torch.randn(1, 2**15, 32, device="cuda")
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        layer(x)
    assert torch.cuda.max_memory_allocated() - held < 2**30


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("hidden", "dtype", "kernel"),
    [
        (8, torch.bfloat16, SDPBackend.FLASH_ATTENTION),
        (6, torch.float32, SDPBackend.EFFICIENT_ATTENTION),
    ],
)
def test_sdpa_reaches_a_fused_kernel_at_16m_tokens(hidden, dtype, kernel, monkeypatch):
    chosen = []

    def note_choice(q, k, v, **options):
        chosen.append(torch._fused_sdp_choice(q, k, v, **options))
        return v

    monkeypatch.setattr(F, "scaled_dot_product_attention", note_choice)
    layer = Attention(hidden, 1, 2, backend="sdpa").cuda()
    with torch.inference_mode(), torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
        layer(torch.randn(1, 2**24, hidden, device="cuda"))
    assert chosen == [kernel.value]
