import pytest

from support.planning import experiment
from sweep.planning.forecast import forecast
from sweep.planning.shard import shard

pytestmark = pytest.mark.usefixtures("workdir")


def deal(slots, *overrides, yaml=None):
    plan = experiment(*overrides, yaml=yaml).plan
    points = {point.id: point for point in plan.points}
    forecasts = forecast(plan, plan.points, look_for_packages=False)
    shards = shard(forecasts, dict.fromkeys(points, 1), slots, plan.gates)
    return plan, [[points[key] for key in one.attempts] for one in shards]


@pytest.mark.parametrize("slots", [1, 3, 8, 500])
def test_each_point_is_in_exactly_one_shard_and_curves_ascend(slots):
    plan, shards = deal(slots, "+experiment=reach_hidden8", "cluster=gb200")
    assert len(shards) == min(slots, 105)
    assert sorted(p.id for one in shards for p in one) == sorted(p.id for p in plan.points)
    for one in shards:
        for curve in {point.curve for point in one}:
            lengths = [point.seq_len for point in one if point.curve == curve]
            assert lengths == sorted(lengths)


def test_the_longest_attention_points_hold_up_nothing():
    _, shards = deal(8, "+experiment=reach_hidden8", "cluster=gb200")
    holders = [
        s for s in shards if any(p.workload == "attention" and p.seq_len == 2**24 for p in s)
    ]
    assert [len(one) for one in holders] == [1, 1, 1]


def test_points_that_may_not_fit_follow_one_that_can_predict_them():
    _, shards = deal(8, "+experiment=reach_hidden8", "cluster=gb200", "measure.budget_s=5")
    for one in shards:
        lengths = [p.seq_len for p in one if p.workload == "attention" and p.case_name == "d1"]
        if 2**24 in lengths:
            assert lengths[-4:] == [2**21, 2**22, 2**23, 2**24]
            return
    pytest.fail("no shard has the longest point")


def test_a_curve_without_a_cost_model_stays_in_one_shard():
    yaml = """
    workloads: {mine: {module: {_target_: torch.nn.Identity}}}
    params: {resolution: [64, 16, 32], hidden_dim: [1, 2]}
    """
    _, shards = deal(8, yaml=yaml)
    assert [[point.seq_len for point in one] for one in shards] == [[16, 32, 64]] * 2


def test_a_shard_takes_one_users_series_after_another():
    yaml = "workloads: {a: {function: torch.sin}, b: {function: torch.cos}}"
    _, [only] = deal(1, "params.resolution=4,8", yaml=yaml)
    assert [(point.series, point.seq_len) for point in only] == [
        ("a", 4),
        ("a", 8),
        ("b", 4),
        ("b", 8),
    ]


def test_points_that_take_turns_share_a_worker():
    plan, shards = deal(8, "+experiment=world_model_conv", "cluster=gb200")
    assert len(shards) == 8 and sum(map(len, shards)) == len(plan.points)
    for one in shards:
        public, raw = ([p.params for p in one if p.series == s] for s in ("native", "native_raw"))
        assert len(public) == len(raw) and all(params in raw for params in public)
