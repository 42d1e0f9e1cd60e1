import pytest

from support.planning import experiment
from support.rows import point, row, table
from sweep.backends import NEEDS_GPU
from sweep.backends.shared.backend import capability_from
from sweep.core.errors import InputError
from sweep.core.gate import Gate
from sweep.results.gates import evaluate


def hyena(series, ms, resolution=16, *, params=None, case=None, **columns):
    return row(
        point(series, resolution, workload="hyena", case=case, **(params or {})), ms, **columns
    )


def refused(series, reason, status="unsupported"):
    rejected = [{"backend": "native_cufft", "reason": reason}]
    return hyena(series, None, status=status, backend=None, rejected=rejected)


def judge(rows, column="ms", **settings):
    (verdict,) = evaluate([Gate("g", column, **settings)], table(rows))
    return verdict


def against(rows, **settings):
    return judge(rows, **{"series": ["ours"], "relative_to": ["peer"]} | settings)


def test_a_bound_holds_for_each_point_and_the_worst_is_named():
    rows = [hyena("ours", 1, size, rel_err=error) for size, error in ((16, 0.01), (1024, 0.03))]
    assert judge(rows, "rel_err", max=0.03).outcome == "passed"
    assert judge(rows, "rel_err", min=0.02).outcome == "failed"
    verdict = judge(rows, "rel_err", max=0.02)
    assert verdict.outcome == "failed"
    assert verdict.message == "rel_err of ours is 0.03 at seq_len=1K; max 0.02; 1 of 2 points fail"


def test_the_ratio_is_to_the_best_baseline_whatever_its_own_parameters():
    rows = [
        hyena(series, ms * hidden, case=f"h{hidden}", params={"hidden_dim": hidden, **own})
        for hidden in (8, 512)
        for series, ms, own in (
            ("ours", 1, {}),
            ("peer", 4, {}),
            ("compiled", 2, {"compile": True}),
        )
    ]
    assert against(rows, max=0.3333).outcome == "passed"
    verdict = against(rows, relative_to=["peer", "compiled"], max=0.3333)
    assert verdict.outcome == "failed" and "is 0.5 times" in verdict.message


@pytest.mark.parametrize("column", ["tflops", "tokens_per_s"])
def test_the_best_throughput_is_the_highest(column):
    rates = {"ours": 9, "peer": 5, "top": 10}
    rows = [hyena(name, 1, **{column: rate}) for name, rate in rates.items()]
    assert (
        "is 0.9 times" in against(rows, column=column, relative_to=["peer", "top"], min=1).message
    )


def test_workloads_pair_on_the_parameters_that_they_share():
    rows = [
        row(point(series, 16, data_dim=dims, case=f"d{dims}"), ms * dims)
        for dims in (1, 2)
        for series, ms in (("hyena/auto", 1), ("attention/sdpa", 2))
    ]
    verdict = judge(rows, relative_to=["attention/sdpa"], min=0.5, max=0.5)
    assert verdict.outcome == "passed" and "2 points" in verdict.message


def test_a_series_own_axis_is_judged_at_each_value_and_a_baselines_at_its_best():
    axis = [hyena("axis", ms, params={"cache_filter": on}) for ms, on in ((3, False), (1, True))]
    rows = [*axis, hyena("plain", 2)]
    verdict = judge(rows, series=["axis"], relative_to=["plain"], min=0.6)
    assert verdict.outcome == "failed" and "is 0.5 times" in verdict.message
    grids = [hyena("peer", ms, params={"hidden_dim": size}) for ms, size in ((4, 8), (8, 16))]
    assert "is 0.5 times" in against([*grids, hyena("ours", 2)], max=1).message


def test_a_point_planned_under_an_earlier_case_is_found():
    heads = [row(point("attention/sdpa", case=f"n{n}", num_heads=n), n) for n in (2, 4)]
    verdict = judge([*heads, hyena("peer", 1, case="n2")], relative_to=["peer"], max=3)
    assert "is 4 times" in verdict.message


@pytest.mark.parametrize("other", [{"resolution": 32}, {"params": {"hidden_dim": 8}}])
def test_a_point_is_never_set_against_another_size(other):
    verdict = against([hyena("ours", 1), hyena("ours", 1, **other), hyena("peer", 9)], max=1)
    assert verdict.outcome == "failed" and "peer has no point" in verdict.message


@pytest.mark.parametrize(
    ("ours", "peer", "outcome"),
    [
        (0.0119, 0.01, "passed"),
        (0.0121, 0.01, "failed"),
        (1.049, 1, "passed"),
        (1.051, 1, "failed"),
    ],
)
def test_the_larger_of_the_slack_and_the_ratios_margin_counts(ours, peer, outcome):
    assert (
        against([hyena("ours", ours), hyena("peer", peer)], max=1.05, slack=0.002).outcome
        == outcome
    )


def test_a_geometric_mean_lets_one_point_make_up_for_another():
    rows = [hyena("ours", 2, 16), hyena("ours", 1, 32), hyena("peer", 1, 16), hyena("peer", 8, 32)]
    assert against(rows, max=0.51).outcome == "failed"
    assert against(rows, max=0.51, reduce="geomean").outcome == "passed"
    assert against(rows, max=0.49, reduce="geomean").outcome == "failed"


def test_where_chooses_the_points():
    rows = [hyena("ours", 1, 16), hyena("ours", 9, 32)]
    assert judge(rows, max=2, where={"resolution": [16]}).outcome == "passed"
    assert judge(rows, max=2, where={"resolution": [16, 32]}).outcome == "failed"


@pytest.mark.parametrize("reduce", ["each", "geomean"])
@pytest.mark.parametrize("status", ["oom", "mismatch", "skipped", "pending", "unavailable"])
@pytest.mark.parametrize("side", ["ours", "peer"])
def test_a_row_that_is_not_ok_fails_the_gate(side, status, reduce):
    rows = [
        hyena(name, ms, size, status=status if (name, size) == (side, 32) else "ok")
        for name, ms in (("ours", 1), ("peer", 9))
        for size in (16, 32)
    ]
    verdict = against(rows, max=1, reduce=reduce)
    assert verdict.outcome == "failed" and f"{side} is {status} at seq_len=32" in verdict.message


@pytest.mark.parametrize(("status", "outcome"), [("oom", "passed"), ("error", "failed")])
def test_a_missing_baseline_matters_if_it_might_have_been_the_best(status, outcome):
    rows = [hyena("ours", 1), hyena("peer", 9), hyena("other", None, status=status)]
    assert against(rows, relative_to=["peer", "other"], max=1).outcome == outcome


@pytest.mark.parametrize(
    "settings",
    [
        {"where": {"resolution": [99]}},
        {"series": ["absent"]},
        {"column": "cosine"},
        {"column": "device_ms"},
    ],
)
def test_a_gate_never_passes_on_nothing(settings):
    assert judge([hyena("ours", 1)], max=9, **settings).outcome == "failed"
    assert judge([], max=9, **settings).outcome == "failed"


@pytest.mark.parametrize(
    ("reason", "status", "outcome"),
    [
        (NEEDS_GPU, "unsupported", "not evaluated"),
        (f"not installed; also {NEEDS_GPU}", "unavailable", "not evaluated"),
        (capability_from(9).reason, "unsupported", "not evaluated"),
        ("not installed", "unavailable", "failed"),
        ("has no backward pass", "unsupported", "failed"),
    ],
)
def test_only_the_device_excuses_a_series(reason, status, outcome):
    assert against([refused("ours", reason, status), hyena("peer", 1)], max=1).outcome == outcome
    assert against([refused("peer", reason, status), hyena("ours", 1)], max=1).outcome == outcome


def test_a_series_that_cannot_run_does_not_hide_anothers_failure():
    assert judge([refused("ours", NEEDS_GPU), hyena("peer", 5)], max=1).outcome == "failed"
    assert judge([refused("ours", NEEDS_GPU), hyena("peer", 5)], max=9).outcome == "not evaluated"


def test_series_with_the_same_need_are_named_together_beside_what_did_hold():
    rows = [refused("ours", NEEDS_GPU), refused("theirs", NEEDS_GPU), hyena("peer", 5)]
    message = f"each of ours, theirs {NEEDS_GPU}; it holds for the rest"
    assert judge(rows, max=9).message == message


def test_a_gate_on_a_gpu_backend_or_on_device_time_is_not_evaluated_on_a_cpu():
    rejected = [{"backend": "native_cufft", "reason": NEEDS_GPU}]
    rows = [hyena("ours", 5, device="CPU (x)", rejected=rejected)]
    assert judge(rows, max=1).outcome == "failed"
    assert judge(rows, max=1, where={"backend": ["native_cufft"]}).outcome == "not evaluated"
    assert judge(rows, "device_ms", max=1).outcome == "not evaluated"


def growth(times, *others, **settings):
    rows = [hyena("ours", ms, size, status="ok" if ms else "oom") for size, ms in times.items()]
    return judge([*rows, *others], per_doubling=True, **settings)


def test_growth_is_judged_between_the_points_of_one_curve():
    wide = [hyena("ours", size, size, params={"hidden_dim": 8}) for size in (16, 32, 64)]
    assert growth({16: 1, 32: 3, 64: 4}, *wide, max=3).outcome == "passed"
    assert growth({16: 1, 32: 3, 64: 4}, *wide, min=1.5).outcome == "failed"
    assert growth({64: 12.4, 16: 1, 32: 2}, max=3).message == (
        "ms of ours is 6.2 times that at half the length (12.4 against 2) at seq_len=64; max 3; "
        "1 of 2 points fail"
    )


@pytest.mark.parametrize(
    ("times", "settings", "factor"),
    [
        ({16: 1, 256: 81}, {}, 3),
        ({16: 1, 31: 2, 32: 3}, {}, 3),
        ({16: 1, 32: 1, 64: 9}, {"reduce": "geomean"}, 3),
        ({16: 1, 32: 9, 64: 18, 128: 900}, {"where": {"resolution": [32, 64]}}, 2),
        ({16: 1, 32: 2, 64: None}, {"excuse": ["oom"]}, 2),
    ],
)
def test_growth_is_stated_for_one_doubling(times, settings, factor):
    assert growth(times, min=factor - 0.01, max=factor + 0.01, **settings).outcome == "passed"


@pytest.mark.parametrize(
    "times", [{16: 1}, {16: 1, 24: 1}, {16: None, 32: 1, 64: 1}, {16: 1, 32: 1, 64: None}]
)
def test_growth_never_passes_on_what_was_not_measured(times):
    assert growth(times, max=3).outcome == "failed"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("gates.no_slower_than_cudnn.excuse=[unavailable]", "unavailable"),
        ("+gates.no_slower_than_cudnn.per_doubling=true", "a gate for each"),
    ],
)
def test_a_gate_cannot_excuse_a_fault_or_have_two_bases(workdir, override, message):
    with pytest.raises(InputError, match=message):
        experiment("+experiment=fftconv_1d", override)


@pytest.mark.parametrize(
    ("series", "from_length", "change", "failing"),
    [
        ("cudnn", 2**15, {"status": "oom"}, []),
        ("cudnn", 2**15, {"status": "skipped"}, []),
        ("torch_fft", 2**15, {"status": "oom"}, []),
        ("cudnn", 2**15, {"status": "error"}, ["no_slower_than_cudnn"]),
        ("cudnn", 0, {"status": "oom"}, ["no_slower_than_cudnn"]),
        ("cudnn", 0, {"status": "unavailable"}, ["no_slower_than_cudnn"]),
        ("ours", 2**16, {"status": "oom"}, ["no_slower_than_cudnn"]),
        ("ours", 2**14, {"device_ms": 1.6 * 2**14}, ["no_cliff_up_to_16k"]),
        ("ours", 2**15, {"device_ms": 1.6 * 2**15}, []),
    ],
)
def test_the_gates_of_fftconv_1d(workdir, series, from_length, change, failing):
    plan = experiment("+experiment=fftconv_1d").plan
    rows = [
        row(one, device_ms=one.seq_len * (1 if one.series == "ours" else 8))
        | (change if one.series == series and one.seq_len >= from_length else {})
        for one in plan.points
    ]
    verdicts = evaluate(plan.gates, table(rows))
    assert [verdict.name for verdict in verdicts if verdict.outcome != "passed"] == failing
