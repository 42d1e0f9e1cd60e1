import random

import pytest

from sweep.worker.interval import Interval, drifting_interval, median_interval, wide_intervals


def test_one_sample_has_no_bounds():
    assert median_interval([2.0]) == Interval(2.0, None, None)


@pytest.mark.parametrize(("count", "ranks"), [(6, (1, 6)), (9, (2, 8)), (100, (40, 61))])
def test_the_bounds_are_the_ranks_that_tables_give(count, ranks):
    interval = median_interval([float(rank) for rank in range(count, 0, -1)])
    assert (interval.low, interval.high) == ranks


@pytest.mark.parametrize("count", [2, 3, 5, 6, 30])
def test_the_interval_holds_the_true_median_95_times_in_100(count):
    draw = random.Random(0).lognormvariate
    intervals = [median_interval([draw(0, 0.3) for _ in range(count)]) for _ in range(2000)]
    assert 0.935 < sum(i.low <= 1 <= i.high for i in intervals) / 2000 < 0.98


def test_on_a_host_that_drifts_the_interval_still_holds_the_true_median():
    draw = random.Random(0).gauss

    def samples():
        moments = [draw(1, 0.1) for _ in range(12)]
        return [moment + draw(0, 0.01) for moment in moments for _ in range(20)]

    runs = [samples() for _ in range(200)]
    plain, drifting = (
        sum(found.low <= 1 <= found.high for found in map(interval, runs))
        for interval in (median_interval, drifting_interval)
    )
    assert plain < 130 and drifting > 185


def test_one_slow_moment_does_not_widen_the_interval():
    assert drifting_interval([1.0] * 40 + [3.0] * 10 + [1.0] * 40) == Interval(1.0, 1.0, 1.0)


@pytest.mark.parametrize(
    ("low", "high", "is_wide"),
    [(0.8, 1.2, False), (0.7, 1.0, True), (1.0, 1.3, True), (None, None, False)],
)
@pytest.mark.parametrize(("metric", "other"), [("ms", "device_ms"), ("device_ms", "ms")])
def test_an_interval_past_a_quarter_is_warned_of(metric, other, low, high, is_wide):
    found = wide_intervals(Interval(1.0, low, high).columns(metric) | Interval(1.0).columns(other))
    named = [(warning["kind"], warning["message"].split()[0]) for warning in found]
    assert named == [("wide_interval", metric)] * is_wide
