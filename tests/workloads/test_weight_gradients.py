"""Each weight's gradient is checked, however few and small its values."""

import pytest
import torch

from support.measuring import checked, make_bench, make_point, results_of
from sweep.worker.measuring.accuracy import judge
from sweep.workloads.bench import Comparison
from sweep.workloads.shared.weight_gradients import compare_weight_gradients, jittered_calls

LIMIT = 2e-2
KERNEL = "mixer.global_conv.kernel."


def with_fault(name, factor, **chosen):
    bench = make_bench(make_point("hyena", backward=True, **chosen))
    bench.trained[name].register_hook(lambda gradient: factor * gradient)
    return bench


def test_any_small_weight_whose_gradient_is_a_third_off_is_named():
    chosen = {"form": "gated", "resolution": 256}
    sound = make_bench(make_point("hyena", backward=True, **chosen))
    assert checked(sound)[0]["status"] == "ok"
    small = [name for name, weight in sound.trained.items() if weight.numel() < 64]
    assert len(small) >= 8
    for name in small:
        row, _ = checked(with_fault(name, 2 / 3, **chosen))
        assert row["status"] == "mismatch" and name in row["detail"]


def test_a_lost_gradient_that_the_other_small_ones_cover_is_seen_or_said_to_be_unchecked():
    name = KERNEL + "positional_embedding.linear.weight"
    assert name in checked(with_fault(name, 0, resolution=2**13))[0]["detail"]
    row, warnings = checked(with_fault(name, 0, resolution=2**13), may_call=False)
    assert row["status"] == "ok" and any(name in str(warning) for warning in warnings)


def test_a_fault_of_the_timed_call_alone_is_no_movement():
    bench = make_bench(make_point("mamba", backward=True))
    name, results = "core_layer.A_log", list(results_of(bench))
    results[2 + list(bench.trained).index(name)] *= -1
    assert name in checked(bench, results)[0]["detail"]


@pytest.mark.parametrize(
    ("factor", "status"), [(1, "ok"), (0.5, "mismatch"), (torch.nan, "mismatch")]
)
def test_mambas_few_small_values_may_all_cancel_and_are_still_checked(factor, status):
    sizes = {"hidden_dim": 64, "mamba_headdim": 64, "resolution": 256}
    bench = make_bench(make_point("mamba", backward=True, causal=True, **sizes))
    bench.trained["core_layer.A_log"].register_hook(lambda gradient: factor * gradient)
    assert checked(bench)[0]["status"] == status


def faults_of_a_sum(terms, upstream):
    """A weight of one value beside a larger one. Its gradient is a sum of products in bf16."""
    large = torch.full((8,), 1e4)

    def call():
        return large, (upstream.bfloat16() * terms.bfloat16()).float().sum()

    exact = (large, upstream @ terms)
    assert abs(call()[1] - exact[1]) > 10 * LIMIT * abs(exact[1])
    calls = jittered_calls(call, upstream, LIMIT)
    steps = compare_weight_gradients(["large", "sum"], call(), exact, LIMIT, calls)
    return [step for step in steps if not isinstance(step, Comparison) or judge(step).fault]


@pytest.mark.parametrize("seed", range(5))
def test_a_sum_that_cancels_by_chance_is_no_fault(seed):
    torch.manual_seed(seed)
    terms, upstream = torch.randn(2, 4096, dtype=torch.float64)
    upstream -= terms * (upstream @ terms) / (terms @ terms)
    before, state = upstream.clone(), torch.get_rng_state()
    assert not faults_of_a_sum(terms, upstream)
    assert torch.equal(upstream, before) and torch.equal(torch.get_rng_state(), state)


def test_a_bias_that_a_norm_removes_is_no_fault_and_another_is_checked():
    def check(factor):
        bench = make_bench(make_point("module", **USERS, backward=True))
        bench._trained["gain"].register_hook(lambda gradient: factor * gradient)
        return checked(bench)[0]

    assert check(1)["status"] == "ok"
    assert "the gradient of gain" in check(0.5)["detail"]


class Centred(torch.nn.Module):
    """Its bias has a gradient of nothing but rounding, and its gain one that is tiny."""

    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 8)
        self.gain, self.shift = (torch.nn.Parameter(torch.ones(8)) for _ in range(2))

    def forward(self, x):
        y = self.linear(x).float()
        return y - y.mean(1, keepdim=True) + 1e-3 * self.gain * x + self.shift


TARGET = {"_target_": f"{__name__}.Centred"}
USERS = {"module": TARGET, "reference": TARGET}
