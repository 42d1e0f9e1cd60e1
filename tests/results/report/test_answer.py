from support.rows import point, row, table
from sweep.results.report.answer import answers
from sweep.results.report.limits import panels_within_limits
from sweep.results.report.quantity import quantity_of

BOUND = [{"kind": "launch_bound", "message": ""}]


def curve(series, *times, **columns):
    points = (point(series, 1024 * 2**n, workload="hyena") for n in range(len(times)))
    return [row(one, ms, **columns) for one, ms in zip(points, times, strict=True)]


def answer(*curves, metric="ms"):
    panels = panels_within_limits(table([one for rows in curves for one in rows]))
    [found] = answers(panels, [quantity_of(metric)])
    return found.text.removeprefix("1D: ").replace("\N{MULTIPLICATION SIGN}", "x")


def test_it_says_which_series_leads_where_and_by_how_much():
    assert answer(curve("a", 1, 2, 8, 32), curve("b", 3, 4, 8, 16), curve("c", 9, 9, 12, 20)) == (
        "a is fastest from 1K to 2K tokens, 2.00x to 3.00x as fast as the next (b); "
        "a or b is fastest at 4K tokens (no clear difference between them), the best of them "
        "1.50x as fast as the next (c); b is fastest at 8K tokens, 1.25x as fast as the next (c)."
    )


def test_a_lead_needs_intervals_apart_from_those_of_every_other_series():
    found = answer(curve("a", 1, 1), curve("b", 1.2, 1.2), curve("c", 1.5, 1.5, spread=0.5))
    assert found.startswith("a or c is fastest from 1K to 2K tokens (no clear difference")
    assert "(b; no intervals)" in answer(curve("a", 1, 1), curve("b", 2, 2, spread=None))


def test_a_slow_host_gives_no_lead_in_time_or_in_tokens_per_second():
    a = curve("a", 1, 1, host_probe_ms=1.0, tokens_per_s=130.0)
    b = curve("b", 1.3, 1.3, host_probe_ms=1.5, tokens_per_s=100.0)
    tie = "There is no clear difference between a and b from 1K to 2K tokens."
    assert answer(a, b) == answer(a, b, metric="tokens_per_s") == tie


def test_neither_a_prediction_nor_a_wrong_result_takes_part():
    b = curve("b", 4, 0.1, None)
    b[1]["status"] = "mismatch"
    b[2] |= {"status": "skipped", "predicted_ms": 0.1}
    assert answer(curve("a", 2, 3, 5), b) == (
        "a is fastest at 1K tokens, 2.00x as fast as the next (b); only a was measured from 2K to "
        "4K tokens (3 ms to 5 ms). Not measured: b (mismatch at 2K, skipped at 4K)."
    )


def test_launch_bound_points_are_answered_for_each_time():
    a = curve("a", 4, 4, device_ms=0.5, warnings=BOUND, tokens_per_s=100.0)
    b = curve("b", 1, 1, device_ms=1.0, tokens_per_s=400.0)
    for metric in ("ms", "device_ms", "tokens_per_s"):
        kernels, eager = answer(a, b, metric=metric).split(". ")
        assert kernels.startswith("For kernels, a is fastest from 1K to 2K tokens, 2.00x")
        assert eager.startswith("For eager calls on this host, b is fastest") and "4.00x" in eager
    assert answer(a, curve("b", 1, 1)).endswith("Points without device_ms: b.")


def test_better_points_the_way_of_the_column():
    a = curve("a", 1, 1, tflops=1.0, rel_err=0.0, mem_gb=3.0)
    b = curve("b", 2, 2, tflops=5.0, rel_err=0.1, mem_gb=1.0)
    assert answer(a, b, metric="tflops").startswith("b has the highest tflops from 1K to 2K")
    assert answer(a, b, metric="mem_gb").startswith("b has the lowest mem_gb")
    assert answer(a, b, metric="rel_err") == "a has the lowest rel_err from 1K to 2K tokens."


def test_series_on_different_devices_are_not_ranked():
    assert "fastest" not in answer(curve("a", 1, 1, device="x"), curve("b", 2, 2, device="y"))


def test_what_casts_doubt_on_a_lead_stands_beside_it():
    warnings = [{"kind": "no_mixing", "message": ""}]
    found = answer(curve("a", 1, 1, checked="none", warnings=warnings), curve("b", 2, 2))
    assert found.endswith("Not checked against a reference: a. a mixes no tokens.")


def test_many_cases_of_one_point_are_first_counted():
    rows = [
        row(point(series, workload="hyena", hidden_dim=width), ms)
        for width, other in ((8, 2), (16, 3), (32, 1), (64, 0.5))
        for series, ms in (("a", 1), ("b", other))
    ]
    first, *each = answers(panels_within_limits(table(rows), "seq_len"), [quantity_of("ms")])
    assert len(each) == 4 and first.sentences == [
        "Of 4 cases with a rival, a is fastest in 2; b is fastest in 1; "
        "no series is clearly ahead in 1."
    ]


def test_a_shared_lead_is_counted_for_those_that_share_it():
    rows = [
        row(point(series, workload="hyena", hidden_dim=width), ms)
        for width, other in ((8, 2), (16, 2), (32, 2), (64, 0.5))
        for series, ms in (("a", 1), ("b", 1), ("c", other))
    ]
    first, *_ = answers(panels_within_limits(table(rows), "seq_len"), [quantity_of("ms")])
    assert first.sentences == [
        "Of 4 cases with a rival, a or b is fastest in 3; c is fastest in 1."
    ]


def test_the_margin_of_a_shared_lead_has_both_its_ends():
    found = answer(curve("a", 1, 1), curve("b", 1, 1), curve("c", 2, 100))
    assert found.endswith("2.00x to 100x as fast as the next (c).")


def test_a_shared_gpu_is_named_beside_the_lead():
    shared = curve("b", 2, 2, warnings=[{"kind": "shared_gpu", "message": ""}])
    assert answer(curve("a", 1, 1), shared).endswith("other processes used the GPU: b.")
    everyone = (curve(name, 1, 1, checked="none") for name in "abc")
    assert answer(*everyone).endswith("Not checked against a reference: every series.")


def test_unequal_extents_are_named_as_on_the_figure():
    rows = [
        row(point(series, shape, workload="hyena", data_dim=2), ms)
        for series, ms in (("a", 1), ("b", 2))
        for shape in ("6x10", "90x160")
    ]
    for one in rows:
        del one["resolution"]
    assert "a is fastest from 6x10 to 90x160 tokens" in answer(rows)


def test_a_tie_in_another_column_is_not_taken_for_one_in_time():
    found = answer(curve("a", 1, 1), curve("b", 9, 9), metric="rel_err")
    assert found == "There is no clear difference in rel_err between a and b from 1K to 2K tokens."


def test_a_series_whose_own_variant_is_next_is_also_set_against_another_series():
    found = answer(curve("a", 1, 1), curve("a", 2, 2, run_id="later"), curve("b", 5, 6))
    assert "2.00x as fast as the next (a " in found
    assert found.endswith(" and 5.00x to 6.00x as fast as the best other series (b).")
