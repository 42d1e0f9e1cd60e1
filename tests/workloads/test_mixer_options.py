"""Attention's `num_kv_heads` and `window`, and Mamba's `expand` and `state_size`, as parameters."""

import pytest

from support.backends import implement
from support.measuring import checked, make_bench, make_point
from support.planning import points
from sweep.backends import choose_backend
from sweep.backends.attention import scores
from sweep.core.device import CARDS
from sweep.core.errors import InputError
from sweep.ops.attention.sdpa import sdpa
from sweep.workloads import catalog

K = 2**10
GROUPED = {"hidden_dim": 24, "num_heads": 4, "num_kv_heads": 2}


def grid(text):
    return {"resolution": text, "data_dim": text.count("x") + 1}


POINTS = [
    ("attention", GROUPED | {"resolution": 300, "backward": True}),
    ("attention", GROUPED | {"resolution": 1500, "window": 200, "causal": True, "backward": True}),
    ("attention", {"resolution": 100, "window": 100}),
    ("attention", grid("9x40") | {"window": 4, "dtype": "fp32", "backward": True}),
    ("attention", GROUPED | grid("3x11x14") | {"window": 4, "batch_size": 2}),
    ("mamba", {"resolution": 200, "expand": 3, "state_size": 10, "backward": True}),
    ("mamba", grid("2x5x9") | {"expand": 1, "state_size": 256}),
    ("mamba", {"causal": True, "state_size": 1, "dtype": "fp32"}),
]


@pytest.mark.parametrize(("workload", "chosen"), POINTS, ids=str)
def test_it_passes_its_whole_check_and_has_the_weights_that_the_plan_counts(workload, chosen):
    point = make_point(workload, **chosen)
    bench = make_bench(point)
    assert catalog.weights(point) == sum(weight.numel() for weight in bench.layer.parameters())
    row, warnings = checked(bench)
    assert (row["status"], row["checked"], warnings) == ("ok", "full", []), row["detail"]


@pytest.mark.parametrize(
    ("chosen", "how"),
    [
        ({"resolution": 8 * K, "window": 4 * K}, "sampled"),
        ({"resolution": 8 * K, "window": 4 * K, "causal": True}, "sampled"),
        ({"resolution": 500, "window": 127}, "full"),
        (grid("20x30") | {"window": 9}, "full"),
    ],
    ids=str,
)
@pytest.mark.parametrize("by", [-1, 1])
def test_a_window_that_is_one_token_off_is_a_mismatch(chosen, how, by, monkeypatch):
    def off(q, k, v, mask):
        return sdpa(q, k, v, mask._replace(window=mask.window + by))

    implement(monkeypatch, "attention", "sdpa", off)
    row, _ = checked(make_bench(make_point("attention", **chosen)))
    assert (row["status"], row["checked"]) == ("mismatch", how)


def test_queries_in_the_wrong_group_are_a_mismatch(monkeypatch):
    def by_turns(q, k, v, mask):
        return sdpa(q, k.repeat(1, 1, 2, 1), v.repeat(1, 1, 2, 1), mask)

    implement(monkeypatch, "attention", "sdpa", by_turns)
    assert checked(make_bench(make_point("attention", **GROUPED)))[0]["status"] == "mismatch"


@pytest.mark.parametrize(
    ("chosen", "pairs"),
    [
        ({"resolution": 5, "window": 2}, 2 + 3 + 3 + 3 + 2),
        ({"resolution": 5, "window": 3, "causal": True}, 1 + 2 + 3 + 3 + 3),
        (grid("2x4") | {"window": 3}, 4 * (3 + 4 + 4 + 3)),
        ({"resolution": 5, "window": 5}, 25),
    ],
    ids=str,
)
def test_the_work_counts_the_pairs_in_the_window(chosen, pairs):
    assert scores(make_point("attention", num_heads=1, **chosen).params) == pairs


def test_a_window_is_estimated_to_grow_with_the_tokens():
    def ms(backend, length, window):
        sizes = {"hidden_dim": 512, "num_heads": 4, "resolution": length, "window": window}
        params = make_point("attention", **sizes).params
        return catalog.estimate("attention", backend, params, CARDS["h200"]).ms

    assert 15 < ms("sdpa", 256 * K, 0) / ms("flex", 256 * K, 4 * K) < 32
    for backend in ("flex", "sdpa"):
        assert 3.8 < ms(backend, 1024 * K, 4 * K) / ms(backend, 256 * K, 4 * K) < 4.1


@pytest.mark.parametrize(
    ("workload", "chosen", "card", "missing", "backend"),
    [
        ("attention", {"window": 8}, "h200", "", "fa4"),
        ("attention", {"window": 8}, "h200", "fa4", "flex"),
        ("attention", {"window": 64}, "h200", "fa4", "sdpa"),
        ("attention", {"window": 8, "data_dim": 2}, "h200", "", "flex"),
        ("attention", {"window": 8, "hidden_dim": 512}, "gb200", "", "flex"),
        ("attention", {"window": 8, "hidden_dim": 8}, "h200", "", "sdpa"),
        ("attention", {"window": 8}, "cpu", "", "sdpa"),
        ("mamba", {"state_size": 64, "expand": 4}, "h200", "", "native"),
        ("mamba", {"state_size": 16}, "h200", "", "mamba_ssm"),
        ("mamba", {"state_size": 10}, "h200", "", "torch"),
    ],
    ids=str,
)
def test_auto_follows_each_backends_limits(workload, chosen, card, missing, backend):
    def load(candidate):
        return "it is missing" if candidate.name == missing else None

    params = make_point(workload, **{"hidden_dim": 64} | chosen).params
    assert choose_backend(workload, "auto", params, CARDS[card].device, load).backend == backend


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["params.num_kv_heads=3"], "params.num_kv_heads: 3 heads do not divide num_heads 2"),
        (["params.expand=3", "params.mamba_headdim=16"], "16 does not divide 3 x hidden_dim = 24"),
    ],
)
def test_sizes_that_do_not_go_together_are_refused(workdir, overrides, message):
    with pytest.raises(InputError, match=message):
        points("+experiment=reach_hidden8", *overrides)


def test_on_an_h200_all_of_the_three_experiments_run_but_the_largest_cache(workdir):
    card, left_out = CARDS["h200"], []
    for name in ("training_64k", "decode", "video"):
        for point in points(f"+experiment={name}"):
            backend = catalog.choose(point, card.device, lambda _: None, {}).backend
            estimate = catalog.estimate(point.workload, backend, point.params, card)
            if estimate.mem_gb > card.device.memory_gb or estimate.ms + estimate.setup_ms > 2000:
                left_out.append((point.series, point.params["batch_size"], point.seq_len))
    assert left_out == [("attention/auto", 32, 1024 * K)]
