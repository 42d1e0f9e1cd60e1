import pytest

from support.planning import points
from support.rows import plan, point, row
from sweep.core.device import CARDS
from sweep.worker.failure import outcome_of
from sweep.worker.skipping import Measured, SkipPolicy, predict_ms, too_large, too_slow

MINE = "workloads: {mine: {module: {_target_: torch.nn.Identity}}}"


def test_a_long_call_corrects_the_cost_model():
    assert predict_ms(2048, 400.0, [Measured(1024, 300.0, 100.0)]) == pytest.approx(1200)


def test_the_overhead_of_a_short_call_is_not_scaled_up():
    assert predict_ms(2**24, 100.3, [Measured(16, 6.0, 0.3)]) == pytest.approx(106)
    assert predict_ms(1024, 30.3, [Measured(4, 40.0, 0.3)]) == pytest.approx(70)


@pytest.mark.parametrize(
    ("before", "expected"), [(25.0, 400), (50.0, 200), (100.0, 100), (1.0, 400)]
)
def test_without_a_cost_model_the_last_two_points_give_the_growth(before, expected):
    smaller = [Measured(16, before, None), Measured(32, 100.0, None)]
    assert predict_ms(64, None, smaller) == pytest.approx(expected)


def test_nothing_is_predicted_from_nothing_or_from_noise():
    assert predict_ms(64, 5.0, []) is None
    assert predict_ms(2**24, None, [Measured(16, 0.01, None), Measured(32, 0.04, None)]) is None


def test_a_short_call_needs_room_for_a_warm_up_and_a_long_one_does_not():
    last = Measured(1024, 500.0, None)
    assert too_slow(900, last, 2) is None
    assert "a warm-up and a timed call cannot fit measure.budget_s=2" in too_slow(1100, last, 2)
    assert too_slow(270_000, last, 300) is None
    assert "310 s a call, from 500 ms at 1K tokens" in too_slow(310_000, last, 300)


def test_memory_is_judged_against_the_room():
    assert too_large(7.9, 8) is None
    assert "8.1 GiB" in too_large(8.1, 8)


def test_without_a_length_a_point_of_less_work_predicts_one_of_more():
    small, large = (point("fp8_gemm/torch", m=m, k=4096, n=4096) for m in (512, 8192))
    for one in (small, large):
        del one.params["resolution"]
    skipping = SkipPolicy(plan([large, small]), CARDS["cpu"].device, budget_s=2)

    assert "status" not in skipping.columns(large, "torch", {})
    assert "status" not in skipping.columns(small, "torch", {large.id: row(large, 9000)})
    columns = skipping.columns(large, "torch", {small.id: row(small, 900, backend="torch")})
    assert columns["status"] == "skipped"
    assert "from 900 ms at a smaller point" in columns["detail"]


def test_two_smaller_points_of_one_length_give_no_rate_of_growth(workdir):
    planned = points("params.resolution=4x8,8x4,16x16", yaml=MINE)
    rows = {one.id: row(one, 900, backend="module") for one in planned[:2]}
    skipping = SkipPolicy(plan(planned), CARDS["cpu"].device, budget_s=2)
    assert skipping.columns(planned[2], "module", rows)["predicted_ms"] is None


def test_a_layer_whose_kernels_found_no_gpu_is_not_tried_at_a_greater_length(workdir):
    short, long = planned = points("params.resolution=4,1M", yaml=MINE)
    rows = {short.id: outcome_of(RuntimeError("0 active drivers ([]). There should only be one."))}
    skipping = SkipPolicy(plan(planned), CARDS["cpu"].device, budget_s=2)
    assert skipping.columns(long, "module", rows)["status"] == "unsupported"
    assert "status" not in skipping.columns(long, "module", {short.id: outcome_of(KeyError())})


@pytest.mark.parametrize(
    ("experiment", "cause"), [("training_64k", "its flops alone"), ("decode", "read its context")]
)
def test_a_curves_point_that_a_cpu_cannot_manage_needs_no_smaller_one(workdir, experiment, cause):
    planned = [one for one in points(f"+experiment={experiment}") if one.workload == "mamba"]
    last = next(one for one in planned if one.seq_len == 2**16)

    def detail(among, card):
        skipping = SkipPolicy(plan(among), CARDS[card].device, budget_s=2)
        return skipping.columns(last, "torch", {}).get("detail")

    assert cause in detail(planned, "cpu")
    assert detail(planned, "h200") is None
    assert detail([last], "cpu") is None


def test_a_slow_set_up_of_a_shorter_context_rules_out_the_next(workdir):
    planned = [one for one in points("+experiment=decode") if one.workload == "attention"]
    skipping, (short, longer) = SkipPolicy(plan(planned), CARDS["cpu"].device, 2), planned[:2]
    for setup_s, status in ((1.0, None), (4.0, "skipped")):
        rows = {short.id: row(short, backend="sdpa", setup_s=setup_s)}
        assert skipping.columns(longer, "sdpa", rows).get("status") == status
