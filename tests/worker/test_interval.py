import random

import pytest

from sweep.worker.interval import Interval, median_interval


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
