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


def test_two_runs_of_a_point_on_one_side_are_refused():
    with pytest.raises(InputError, match=r"A holds two runs \(x, y\)"):
        compared([row(point(), run_id="x"), row(point(), run_id="y")], [row(point())])
