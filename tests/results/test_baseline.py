import pytest

from support.rows import night, nights, point, reused_from, table
from sweep.results.baseline import members
from sweep.results.compare import compare, pair_points, pair_series
from sweep.results.rows import to_rows

H200, COLD = {"device": "NVIDIA H200"}, {"cache_mode": "cold"}


def compared(history, *judged):
    return compare(pair_points(to_rows(table(history)), to_rows(table(judged))), "ms", 0.05)


def days(found):
    return [row["started_at"].day for row in members(found.a)]


@pytest.mark.parametrize(
    ("history", "ms", "verdict", "baseline"),
    [
        ((1.0, 1.04, 0.98), 1.2, "slower", (0.98, 1.0, 1.04)),
        ((1.0, 1.04, 0.98), 1.03, "same", (0.98, 1.0, 1.04)),
        ((1.0, 1.3, 0.9), 1.2, "inconclusive", (0.9, 1.0, 1.3)),
        ((1.0, 1.1), 0.8, "faster", (1.0, 1.05, 1.1)),
        ([(1.0, {"spread": 0.3})] * 2, 1.2, "inconclusive", (0.7, 1.0, 1.3)),
        ([(1.0, {"spread": None}), (1.1, {"spread": None})], 1.2, "slower", (1.0, 1.05, 1.1)),
        ((1.0, 1.0, 3.0, 1.0, 1.0), 1.2, "slower", (0.99, 1.0, 1.01)),
        ((1.0, 1.5, 1.5, 1.0, 1.0), 1.5, "inconclusive", (0.99, 1.0, 1.5)),
        ((1.0, 1.0, 1.0, 9.0, 9.0), 9.0, "slower", (0.99, 1.0, 1.01)),
        ((9.0, 9.0, 1.0, 1.0, 1.0), 9.0, "slower", (0.99, 1.0, 1.01)),
        ((1.0, 1.0, 1.0, 1.15), 1.15, "slower", (0.99, 1.0, 1.01)),
        ((1.0, 1.0, 3.0, 1.0, 1.0, 1.0, 2.0, 2.0), 2.0, "slower", (0.99, 1.0, 1.01)),
        ((1.0, "oom", (0.1, {"status": "mismatch"})), 1.0, "same", (0.99, 1.0, 1.01)),
    ],
)
def test_the_baseline_is_the_median_and_its_interval_the_spread(history, ms, verdict, baseline):
    (found,) = compared(nights(*history), night(20, ms))
    assert found.verdict == verdict
    assert (found.a["ms_low"], found.a["ms"], found.a["ms_high"]) == pytest.approx(baseline)


def test_a_run_inside_the_history_is_set_against_those_before_it():
    history = nights(1.0, 1.0, 2.0, 2.0, 2.0)
    (found,) = compared(history, history[2])
    assert (found.verdict, days(found)) == ("slower", [1, 2])
    assert compared(history, history[0])[0].note == "only in B"


def test_runs_that_share_no_point_count_as_one_side():
    rows = [night(1), night(2, of=point(resolution=32))]
    assert [one.verdict for one in compared(rows, rows[0])] == ["same", "not comparable"]


@pytest.mark.parametrize("other", [H200, COLD])
def test_only_runs_under_the_same_conditions_count(other):
    history = nights(1.0, (0.5, other), 1.0, (0.5, other), (0.5, other))
    assert days(*compared(history, night(9))) == [1, 3]
    assert days(*compared(history, night(9, **other))) == [2, 4, 5]


def test_a_point_that_only_another_card_has_measured_is_new():
    longer = point(resolution=32)
    history = [*nights(1.0, 1.0), night(3, 0.1, longer, **H200)]
    found = compared(history, night(9), night(9, of=longer))
    assert [one.note for one in found] == [None, "only in B"]


def test_a_new_card_is_set_against_the_latest_one_alone():
    (found,) = compared(nights(2.0, (1.0, H200), (1.0, H200)), night(9, device="B200"))
    assert (days(found), found.changed["device"]) == ([2, 3], ("NVIDIA H200", "B200"))


def test_a_measurement_counts_once_however_often_it_was_reused_or_copied():
    copy = night(1, 2.0, run_id="id01-0a1b2c")
    history = [*nights(2.0, (2.0, reused_from(1)), (2.0, reused_from(1)), 1.0, 1.0), copy]
    (found,) = compared(history, night(9))
    assert (found.a["ms"], days(found)) == (1.0, [1, 4, 5])


def test_a_row_reused_from_the_history_is_no_new_regression():
    (found,) = compared(nights(1.0, 1.0, 2.0), night(9, 2.0, **reused_from(3)))
    assert (found.verdict, found.note) == ("same", "one measurement, reused")


@pytest.mark.parametrize(
    ("history", "broke"),
    [
        ((1.0, 1.0, "oom"), True),
        (("oom", "oom", 1.0), True),
        ((1.0, "pending", "skipped"), True),
        ((1.0, "oom", "oom"), False),
        (("oom", "error"), False),
    ],
)
def test_a_failure_is_new_if_the_point_was_ok_last_time_or_usually(history, broke):
    assert compared(nights(*history), night(9, None, status="oom"))[0].broke == broke


def test_the_host_is_set_against_the_usual_one():
    history = nights(*((ms, {"host_probe_ms": 0.02 * ms}) for ms in (1.0, 1.0, 1.1)))
    (slow_host,) = compared(history, night(9, 1.5, host_probe_ms=0.03))
    (slow_layer,) = compared(history, night(9, 1.5, host_probe_ms=0.02))
    assert (slow_host.note, slow_layer.verdict) == ("B's host was 1.50 times as slow", "slower")


def test_a_series_is_set_against_the_history_of_another():
    history = to_rows(table(nights(1.0, 3.0, 2.0, of=point("mamba/auto"))))
    ((a, _),) = pair_series(history, to_rows(table([night(9)])), "mamba/auto", "hyena/auto")
    assert a["ms"] == 2.0
