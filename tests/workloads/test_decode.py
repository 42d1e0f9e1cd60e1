"""`decode: true`: its bench, its check and its costs."""

import pytest
import torch

from support.backends import implement
from support.measuring import CPU, checked, make_bench, make_point, measure, results_of
from sweep.backends import choose_backend
from sweep.core.device import CARDS, GIB
from sweep.layers import Attention, Mamba, attention
from sweep.ops.attention.sdpa import sdpa
from sweep.ops.mamba import pytorch
from sweep.worker.measuring.measurer import Measurer
from sweep.worker.measuring.observation import Observation
from sweep.workloads import catalog
from sweep.workloads.shared import decode_bench

K, M = 2**10, 2**20
H200 = CARDS["h200"]
WORKLOADS = ["hyena", "attention", "mamba"]


def decoding(workload, backend=None, **chosen):
    return make_point(workload, backend, **{"decode": True, "hidden_dim": 16} | chosen)


@pytest.fixture
def short_pieces(monkeypatch):
    monkeypatch.setattr(decode_bench, "piece_elements", lambda _: 100 * 16)


@pytest.mark.parametrize(
    "chosen",
    [
        {"resolution": 1},
        {"resolution": 700, "batch_size": 5},
        {"resolution": 300, "batch_size": 2, "dtype": "fp32"},
        {"resolution": 256, "dtype": "fp16", "num_heads": 4, "num_kv_heads": 2, "expand": 1},
        {"resolution": 700, "batch_size": 3, "window": 130, "state_size": 10},
        {"resolution": 40, "window": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_correct_step_passes_its_whole_check(short_pieces, workload, chosen):
    row, warnings = checked(make_bench(decoding(workload, **chosen)))
    assert (row["status"], row["checked"], warnings) == ("ok", "full", []), row["detail"]
    assert 0 < row["rel_err"] < (1e-4 if chosen.get("dtype") == "fp32" else 2e-2)


def test_a_layer_without_extend_reads_its_context_in_one_prefill(short_pieces, monkeypatch):
    monkeypatch.delattr(Attention, "extend")
    row, warnings = checked(make_bench(decoding("attention", resolution=700, batch_size=3)))
    assert (row["status"], warnings) == ("ok", []), row["detail"]


@pytest.mark.parametrize(
    ("workload", "chosen", "state_bytes"),
    [
        ("attention", {}, 3 * 2 * 501 * 16 * 2),
        ("attention", {"num_kv_heads": 1, "window": 100, "dtype": "fp32"}, 3 * 2 * 100 * 8 * 4),
        ("mamba", {}, 3 * (32 * 128 * 4 + 3 * 288 * 2)),
    ],
)
def test_a_row_has_the_states_size_and_no_context_in_its_memory(workload, chosen, state_bytes):
    point = decoding(workload, resolution=500, batch_size=3, **chosen)
    row = measure(Measurer(CPU), point)
    assert (row["status"], row["state_gb"]) == ("ok", state_bytes / GIB), row["detail"]
    weight_bytes = catalog.weights(point) * (4 if "dtype" in chosen else 2)
    assert row["bytes"] == weight_bytes + state_bytes * (2 if workload == "mamba" else 1)
    assert row["mem_gb"] < 5 * row["state_gb"]


@pytest.mark.parametrize("workload", ["attention", "mamba"])  # Hyena's state is half a context.
def test_setting_up_holds_no_whole_context_and_attends_to_none(short_pieces, workload, monkeypatch):
    queries = []
    implement(monkeypatch, "attention", "sdpa", lambda q, *_: queries.append(q.shape[1]) or q)
    point = decoding(workload, resolution=2 * K, batch_size=32, window=64, state_size=2)
    seen = Observation(lambda: [make_bench(point).token], CPU, traced=False)
    assert seen.memory_rise() < 32 * 2 * K * 16 * 4 / 4
    assert sum(queries) <= 2 * decode_bench.FIRST_PIECE


@pytest.fixture(scope="module")
def after_1m():
    return make_bench(decoding("attention", resolution=M, hidden_dim=8, num_heads=1))


def test_a_sound_step_passes_after_1m_tokens(after_1m):
    row, warnings = checked(after_1m)
    assert (row["status"], warnings) == ("ok", []), row["detail"]


@pytest.mark.parametrize("cache", ["keys", "values"])
def test_one_lost_token_of_1m_in_the_cache_is_a_mismatch(after_1m, cache, monkeypatch):
    with torch.inference_mode():
        spoilt = getattr(after_1m.state, cache).index_fill(2, torch.tensor(777_777), 0)
    monkeypatch.setattr(after_1m, "state", after_1m.state._replace(**{cache: spoilt}))
    row, _ = checked(after_1m)
    assert row["rel_err"] < 2e-2
    assert row["status"] == "mismatch"
    assert "tokens 777776 to 777783" in row["detail"]


@pytest.mark.parametrize("kept", [slice(1, None), slice(-1)], ids=["first", "new"])
def test_a_step_that_misses_one_token_of_1m_is_a_mismatch(after_1m, kept, monkeypatch):
    def short(q, k, v, mask):
        return sdpa(q, k[:, kept], v[:, kept], mask)

    implement(monkeypatch, "attention", "sdpa", short)
    row, _ = checked(after_1m)
    assert row["status"] == "mismatch"
    assert "the step's output" in row["detail"]


def test_a_token_turned_for_the_position_before_its_own_is_a_mismatch(monkeypatch):
    bench, sound = make_bench(decoding("attention", resolution=4 * K)), attention.unit_heads
    monkeypatch.setattr(attention, "unit_heads", lambda qk, rope, at: sound(qk, rope, at - 1))
    assert checked(bench)[0]["status"] == "mismatch"


def test_a_step_that_reads_another_samples_cache_is_a_mismatch(monkeypatch):
    bench = make_bench(decoding("attention", batch_size=4))
    implement(monkeypatch, "attention", "sdpa", lambda q, k, v, m: sdpa(q, k.roll(1, 0), v, m))
    assert checked(bench)[0]["status"] == "mismatch"


@pytest.mark.parametrize("part", ["conv", "scan"])
@pytest.mark.parametrize("which", ["given", "returned"])
def test_a_mamba_step_that_loses_a_state_is_a_mismatch(part, which, monkeypatch):
    sound = Mamba.step

    def lost(state):
        return state._replace(**{part: torch.zeros_like(getattr(state, part))})

    def faulty(layer, token, state):
        y, state = sound(layer, token, lost(state) if which == "given" else state)
        return y, lost(state) if which == "returned" else state

    monkeypatch.setattr(Mamba, "step", faulty)
    row, _ = checked(make_bench(decoding("mamba", resolution=K)))
    assert row["status"] == "mismatch"
    assert ("the step's output" if which == "given" else f"the {part}'s state") in row["detail"]


def test_a_step_that_cannot_be_repeated_is_a_mismatch(monkeypatch):
    bench, sound = make_bench(decoding("mamba")), pytorch.selective_scan

    def in_place(*operands):
        y, state = sound(*operands)
        return y, operands[-1].copy_(state)

    monkeypatch.setattr(pytorch, "selective_scan", in_place)
    for _ in range(3):
        results = results_of(bench)
    assert checked(bench, results)[0]["status"] == "mismatch"


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"data_dim": 2}, "decodes in 1D only"),
        ({"causal": False}, "decodes only when causal"),
        ({"backward": True}, "does not decode with backward"),
    ],
)
@pytest.mark.parametrize("workload", WORKLOADS)
def test_what_cannot_decode_is_unsupported(workload, chosen, cause):
    params = decoding(workload, **chosen).params
    choice = choose_backend(workload, "auto", params, H200.device, lambda _: None)
    assert choice.status == "unsupported" and cause in choice.detail


@pytest.mark.parametrize(
    ("workload", "plain"), [("hyena", "torch_fft"), ("attention", "sdpa"), ("mamba", "torch")]
)
def test_the_backend_is_the_one_that_runs_the_step(workload, plain):
    def chosen(point, card):
        return choose_backend(workload, "auto", point.params, CARDS[card].device, lambda _: None)

    assert chosen(decoding(workload), "h200").backend == "native_step"
    assert chosen(decoding(workload), "cpu").backend == plain
    assert chosen(make_point(workload), "h200").backend != "native_step"


def test_the_estimate_knows_which_caches_fit_and_that_mambas_step_does_not_grow():
    def estimate(workload, length):
        point = decoding(workload, resolution=length, hidden_dim=2048, num_heads=16, batch_size=32)
        return catalog.estimate(workload, "native_step", point.params, H200)

    assert 64 < estimate("attention", 256 * K).mem_gb < 70
    assert estimate("attention", M).mem_gb > H200.device.memory_gb
    short, long = estimate("mamba", K), estimate("mamba", M)
    assert (short.ms, short.mem_gb) == (long.ms, long.mem_gb)
    assert long.setup_ms > 100 * short.setup_ms


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("workload", "chosen"),
    [
        ("attention", {"resolution": 64 * K, "batch_size": 17}),  # past 2^31 elements
        ("attention", {"resolution": 5000, "window": 1000, "num_kv_heads": 2, "batch_size": 3}),
        ("mamba", {"resolution": 20_000, "batch_size": 3}),
    ],
    ids=str,
)
def test_our_step_replayed_from_a_graph_passes_the_whole_check(workload, chosen):
    sizes = {"hidden_dim": 2048, "num_heads": 16, "mamba_headdim": 64} | chosen
    bench = make_bench(decoding(workload, "native_step", **sizes), torch.device("cuda"))
    graph = torch.cuda.CUDAGraph()
    with bench.mode():
        bench.call()
        with torch.cuda.graph(graph):
            results = bench.call()
    graph.replay()
    row, warnings = checked(bench, results)
    assert (row["status"], warnings) == ("ok", []), row["detail"]
