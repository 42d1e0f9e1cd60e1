import random

import pytest

from sweep.worker.repeats import combine


def result(ms=1.0, spread=0.001, **columns):
    return {
        "status": "ok",
        "detail": None,
        "warnings": [],
        "kernels": ["gemm"],
        "ms": ms,
        "ms_low": ms * (1 - spread),
        "ms_high": ms * (1 + spread),
        **dict.fromkeys(("device_ms", "device_ms_low", "device_ms_high", "roofline_fraction")),
        "iters": 10,
        "host_probe_ms": 0.02,
        "core_wait": None,
        "setup_s": 1.0,
        "mem_gb": 1.0,
        "tflops": 6 / ms,
        "gbps": 12 / ms,
        "rel_err": 0.005,
        "checked": "full",
    } | columns


def test_one_result_is_returned_as_it_is():
    only = result()
    assert combine([only]) is only


def test_the_time_is_the_median_and_the_rates_follow_it():
    row = combine([result(3.0), result(1.0, mem_gb=2.0), result(2.0)])
    assert (row["ms"], row["iters"], row["mem_gb"]) == (2.0, 30, 2.0)
    assert (row["tflops"], row["gbps"], row["roofline_fraction"]) == (3.0, 6.0, None)


def test_the_host_is_that_of_the_median_process():
    row = combine([result(host_probe_ms=probe) for probe in (0.05, 0.02, 0.03)])
    assert (row["host_probe_ms"], row["core_wait"]) == (0.03, None)


def test_the_interval_covers_what_differs_between_processes():
    draw = random.Random(0).lognormvariate
    rows = [combine([result(draw(0, 0.05)) for _ in range(3)]) for _ in range(1000)]
    assert sum(row["ms_low"] <= 1 <= row["ms_high"] for row in rows) > 930


def test_processes_that_agree_by_chance_do_not_give_a_narrow_interval():
    row = combine([result(spread=0.2), result(spread=0.2)])
    assert row["ms_low"] < 0.9 and row["ms_high"] > 1.1


def test_single_calls_get_an_interval_from_their_spread():
    row = combine([result(ms, ms_low=None, ms_high=None) for ms in (100.0, 101.0, 102.0)])
    assert 98 < row["ms_low"] < 100 and 102 < row["ms_high"] < 104


def test_a_device_time_counts_where_a_process_has_one():
    replayed = result(device_ms=0.5, device_ms_low=0.4, device_ms_high=0.6)
    row = combine([result(), replayed])
    assert (row["device_ms_low"], row["device_ms"], row["device_ms_high"]) == (0.4, 0.5, 0.6)


@pytest.mark.parametrize("rel_err", [0.001, None])
def test_one_mismatch_makes_the_row_a_mismatch(rel_err):
    row = combine([result(), result(status="mismatch", detail="a window", rel_err=rel_err)])
    assert (row["status"], row["detail"], row["rel_err"]) == ("mismatch", "a window", rel_err)


def test_the_largest_error_that_was_found_is_kept():
    row = combine([result(), result(rel_err=0.009), result(rel_err=None, checked="none")])
    assert (row["rel_err"], row["checked"]) == (0.009, "full")


def test_every_kind_of_warning_and_every_kernel_is_kept_once():
    hot, hotter = ({"kind": "throttled", "message": text} for text in ("1500 MHz", "1200 MHz"))
    shared = {"kind": "shared_gpu", "message": "1 other"}
    row = combine([result(warnings=[hot]), result(warnings=[hotter, shared], kernels=["gemv"])])
    assert (row["warnings"], row["kernels"]) == ([hot, shared], ["gemm", "gemv"])
