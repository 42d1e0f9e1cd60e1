import json

import pytest

from support.rows import PUBLISHED, point, row, table
from sweep.core.errors import InputError
from sweep.results.collate import load
from sweep.results.compare import compare, pair_points
from sweep.results.rows import to_rows


def compared(a, b):
    return compare(pair_points(to_rows(table(a)), to_rows(table(b))), "ms", 0.05)


@pytest.mark.parametrize(
    ("ms", "spread", "verdict", "note"),
    [
        (1.2, 0.01, "slower", None),
        (0.8, 0.01, "faster", None),
        (1.04, 0.001, "same", None),
        (1.04, 0.1, "same", None),
        (1.2, 0.2, "inconclusive", "the intervals overlap"),
        (21.0, 0.96, "inconclusive", "the intervals overlap"),
        (1.0, 0.3, "inconclusive", "the intervals are wide"),
        (1.2, None, "slower", "no interval in B"),
        (1.04, None, "same", "no interval in B"),
    ],
)
def test_a_difference_needs_both_size_and_separate_intervals(ms, spread, verdict, note):
    (found,) = compared([row(point(), 1.0)], [row(point(), ms, spread=spread)])
    assert (found.verdict, found.note, found.ratio.value) == (verdict, note, ms)


@pytest.mark.parametrize(
    ("ms", "kernels", "note"),
    [
        (1.2, ["conv_64", "bias"], "B ran other kernels"),
        (1.2, ["bias", "conv_128"], None),
        (1.2, None, None),
        (1.0, ["conv_64", "bias"], None),
    ],
)
def test_a_difference_says_when_the_backend_chose_other_kernels(ms, kernels, note):
    before = row(point(), 1.0, kernels=["conv_128", "bias"])
    assert compared([before], [row(point(), ms, kernels=kernels)])[0].note == note


def test_a_difference_names_what_disturbed_the_slower_side():
    found = [{"kind": kind, "message": ""} for kind in ("slow_node", "unchecked", "shared_gpu")]
    slow, fast = [row(point(), 2.0, warnings=found)], [row(point(), 1.0)]
    assert compared(fast, slow)[0].note == "B has shared_gpu and slow_node"
    assert compared(slow, fast)[0].note == "A has shared_gpu and slow_node"
    assert compared(slow, [row(point(), 4.0)])[0].note is None


def test_a_cpu_row_of_an_earlier_version_is_known_to_have_had_other_threads():
    old, new = (row(point(), device="CPU (EPYC)", cpu_threads=count) for count in (None, 1))
    assert compared([old], [new])[0].changed == {"cpu_threads": ("uncounted", 1)}


def on_host(ms, probe=1.0, wait=0.0, device_ms=None, workload="hyena"):
    columns = {"host_probe_ms": 0.02 * probe, "core_wait": wait}
    if device_ms:
        columns |= dict.fromkeys(("device_ms", "device_ms_low", "device_ms_high"), device_ms)
        bound = [{"kind": "launch_bound", "message": ""}]
        columns["warnings"] = bound if ms > 1.5 * device_ms else []
    return row(point(workload=workload), ms, **columns)


CPU, LAUNCHES, KERNELS = on_host(1.0), on_host(1.0, device_ms=0.1), on_host(1.0, device_ms=1.0)


@pytest.mark.parametrize(
    ("a", "b", "verdict", "note"),
    [
        (CPU, on_host(1.2), "slower", None),
        (CPU, on_host(1.9, probe=1.5), "inconclusive", "B's host was 1.50 times as slow"),
        (CPU, on_host(2.2, wait=0.5), "inconclusive", "B's host was 2.00 times as slow"),
        (CPU, on_host(1.0, probe=1.8), "inconclusive", "B's host was 1.80 times as slow"),
        (CPU, on_host(3 * 1.6, probe=1.5), "slower", None),
        (CPU, on_host(9.0, wait=0.67) | {"ms_low": 3.0}, "slower", None),
        (CPU, on_host(1.2, probe=0.6), "slower", None),
        (on_host(1.0, wait=0.6), on_host(1.2, wait=0.6), "inconclusive", "the host was busy"),
        (row(point(), 1.0), on_host(1.2, probe=1.8), "slower", None),
        (LAUNCHES, on_host(1.3, device_ms=0.1), "inconclusive", "launches vary by as much"),
        (LAUNCHES, on_host(3.0, device_ms=0.1), "slower", "launch-bound"),
        (LAUNCHES, on_host(3.0, probe=1.5, device_ms=0.3), "slower", "launch-bound"),
        (KERNELS, on_host(1.0, probe=1.8, device_ms=1.0), "same", None),
        (KERNELS, on_host(1.2, probe=1.8, device_ms=1.2), "slower", None),
        (KERNELS, on_host(1.2, device_ms=1.0), "slower", None),
    ],
)
def test_a_slower_host_is_told_from_a_slower_layer(a, b, verdict, note):
    (found,), (reverse,) = compared([a], [b]), compared([b], [a])
    assert (found.verdict, found.note, found.ratio.value) == (verdict, note, b["ms"] / a["ms"])
    assert reverse.verdict == verdict.replace("slower", "faster")


NO_GRAPH = {"warnings": [{"kind": "no_graph", "message": ""}]}


@pytest.mark.parametrize(
    ("ms", "workload", "columns", "verdicts"),
    [
        (9000, "hyena", NO_GRAPH, ["same", "slower", "slower"]),
        (5, "hyena", NO_GRAPH, ["inconclusive"] * 3),
        (9000, "module", NO_GRAPH, ["inconclusive"] * 3),
        (9000, "hyena", {}, ["inconclusive"] * 3),  # on a CPU
    ],
)
def test_the_host_is_no_excuse_for_a_long_call_on_a_gpu(ms, workload, columns, verdicts):
    a = on_host(ms, workload=workload) | columns
    later = [on_host(times * ms, probe=2, workload=workload) | columns for times in (1, 1.2, 3)]
    assert [compared([a], [b])[0].verdict for b in later] == verdicts


def test_the_host_is_no_excuse_for_slower_kernels():
    sides = (to_rows(table([one])) for one in (LAUNCHES, on_host(1.8, probe=1.8, device_ms=0.12)))
    assert compare(pair_points(*sides), "device_ms", 0.05)[0].verdict == "slower"


def test_a_wrong_answer_is_not_faster():
    (found,) = compared([row(point(), 1.0)], [row(point(), 0.1, status="mismatch")])
    assert (found.verdict, found.ratio, found.note) == ("not comparable", None, "B is mismatch")
    assert found.broke


@pytest.mark.parametrize(
    "other", [{"dtype": "fp32"}, {"num_heads": 4}, {"resolution": 32}, {"series": "attention/fa4"}]
)
def test_points_that_differ_in_anything_are_not_paired(other):
    found = compared(
        [row(point("attention/sdpa"))], [row(point(**{"series": "attention/sdpa"} | other))]
    )
    assert [one.note for one in found] == ["only in B", "only in A"]


def test_what_else_changed_is_named():
    changes = {"device": "NVIDIA H200", "backend": "native_cufft", "versions": {"torch": "2.14"}}
    (found,) = compared([row(point())], [row(point(), **changes)])
    assert found.changed == {
        "device": ("NVIDIA H100", "NVIDIA H200"),
        "backend": ("torch_fft", "native_cufft"),
        "versions.torch": ("2.13.0", "2.14"),
    }


def test_a_changed_argument_of_a_module_is_named():
    def called(**arguments):
        module = {"module": {"_target_": "a.B", **arguments}, "inputs": ["x"], "layout": "grid"}
        return [row(point("mine", workload="module"), module=json.dumps(module))]

    (found,) = compared(called(config={"heads": 4}, act=None), called(config={"heads": 8}, k=[1]))
    assert found.changed == {
        "module.config.heads": (4, 8),
        "module.act": ("null", None),
        "module.k": (None, "[1]"),
    }


def test_a_modules_axis_is_not_a_change_of_the_parameter_that_it_is_named_like():
    mine = row(point("mine", workload="module"), module_axes='{"window": 3}')
    rows = to_rows(table([row(point("attention", workload="attention")), mine]))
    assert rows[0]["window"] == 0
    assert "window" not in compare([tuple(rows)], "ms", 0.05)[0].changed


def test_a_reused_row_is_not_passed_off_as_a_second_measurement():
    (found,) = compared([row(point())], [row(point(), run_id="new", reused_from="run")])
    assert (found.verdict, found.note) == ("same", "one measurement, reused")


def test_our_rows_pair_with_published_ones_that_lack_a_parameter():
    series = {"hyena/auto": {}, "mamba/auto": {}, "attention/sdpa": {"num_heads": 4}}
    ours = [row(point(name, 16, data_dim=3, hidden_dim=512, **own)) for name, own in series.items()]
    found = compare(pair_points(to_rows(load(PUBLISHED)), to_rows(table(ours))), "ms", 0.05)
    assert [one.verdict for one in found[:3]] == ["faster", "faster", "slower"]
    assert {one.note for one in found[:3]} == {"no interval in A"}


def test_two_runs_of_a_point_in_b_are_refused_by_name():
    with pytest.raises(InputError, match=r"B holds two runs \(old and new\)"):
        compared([row(point())], [row(point(), run_id=n[0], tag=n) for n in ("old", "new")])


def test_a_row_is_the_same_as_itself_however_wide_its_interval():
    rows = to_rows(table([row(point(), spread=0.3)]))
    [found] = compare(pair_points(rows, rows), "ms", 0.05)
    assert found.verdict == "same"
