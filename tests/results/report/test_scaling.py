import math

import pytest

from support.rows import point, row
from sweep.results.report.panels import Curve
from sweep.results.report.scaling import crossover, exponent

LENGTHS = [2**n for n in range(4, 21)]


def curve(time, lengths=LENGTHS, **columns):
    return Curve("s", "", [row(point(resolution=n), time(n), **columns) for n in lengths])


def test_the_exponent_is_that_of_the_long_end():
    found = exponent(curve(lambda n: 1 + n**2 / 1e6), "ms")
    assert found.value == pytest.approx(2, abs=0.001)
    assert (found.first, found.last) == (2**16, 2**20)


def test_the_exponents_interval_is_students():
    # In powers of two the times are 0, 2 and 2: a slope of 1 with a standard error of 3 ** -0.5.
    found = exponent(curve({16: 1, 32: 4, 64: 4}.get, (16, 32, 64)), "ms")
    assert (found.value, found.margin) == pytest.approx((1, 12.706 * 3**-0.5))


def test_points_on_one_line_give_no_surer_exponent_than_their_intervals_allow():
    # Each end may be off by a factor of 3 ** 0.5, and they are two doublings apart.
    found = exponent(curve(float, (16, 32, 64), spread=0.5), "ms")
    assert found.margin == pytest.approx(math.log2(3) / 2 * 2**0.5 / 2)
    assert found.objection == "the points' intervals are too wide"


def test_two_points_give_no_interval_and_one_no_exponent():
    assert exponent(curve(float, (16, 32)), "ms").margin is None
    assert exponent(curve(float, (16,)), "ms") is None
    assert exponent(curve(float, status="mismatch"), "ms") is None


def test_a_crossover_is_interpolated_between_measured_lengths():
    linear, square = curve(lambda n: 3000 * n), curve(lambda n: n**2)
    found = crossover(square, linear, "ms")
    assert found.winner is linear
    assert (found.behind_at, found.near, found.ahead_from) == (2048, pytest.approx(3000), 4096)


def test_wider_intervals_make_a_crossover_less_sure():
    found = crossover(
        curve(lambda n: 3000 * n, spread=0.3), curve(lambda n: n**2, spread=0.3), "ms"
    )
    assert (found.behind_at, found.ahead_from) == (1024, 8192)


def test_noise_is_no_crossover():
    assert crossover(curve(lambda n: 1.03 if n < 999 else 0.97), curve(lambda n: 1), "ms") is None
