"""Parameters that are worked out for each point."""

import json
from dataclasses import replace

import pytest

from support.planning import experiment, points
from support.rows import row
from sweep.cli import text
from sweep.core.device import CARDS
from sweep.core.errors import InputError
from sweep.worker.skipping import SkipPolicy
from sweep.workloads.catalog import SPECS, tokens_per_call
from sweep.workloads.identity import identity
from sweep.workloads.spec import Parameter

pytestmark = pytest.mark.usefixtures("workdir")

LENGTH, WIDTH = "${point:seq_len}", "${point:hidden_dim}"
ATTENTION = {"attention": "sdpa"}
MINE = {"mine": {"module": {"_target_": "models.Mine", "inner": "${point:inner}"}}}


def document(workloads=ATTENTION, cases=None, **params):
    params = {"resolution": 16} | params
    return json.dumps({"workloads": workloads, "params": params, "cases": cases or {}})


def column(found, name):
    return [point.params[name] for point in found]


def test_a_constant_number_of_tokens_is_one_curve_of_ordinary_points():
    plan = experiment(yaml=document(resolution="16K..64K", batch_size=f"64K / {LENGTH}")).plan
    assert column(plan.points, "batch_size") == [4, 2, 1]
    assert {tokens_per_call(point) for point in plan.points} == {2**16}
    assert len({point.curve for point in plan.points}) == 1
    assert [identity(plan, point)["derived"] for point in plan.points] == [["batch_size"]] * 3
    labels = text.Labels(plan.points)
    assert labels(plan.points[0]) == ""
    assert labels.full(plan.points[0]) == "attention/sdpa batch_size=4 16K"
    plain = points(yaml=document(resolution="16K..64K", batch_size=[1, 2, 4]))
    assert {point.id for point in plan.points} < {point.id for point in plain}


def test_a_slow_point_of_such_a_curve_rules_out_the_next():
    plan = experiment(yaml=document(resolution=[256, "4K"], batch_size=f"4K / {LENGTH}")).plan
    short, long = plan.points
    rows = {short.id: row(short, 1500, backend="sdpa")}
    columns = SkipPolicy(plan, CARDS["cpu"].device, budget_s=2).columns(long, "sdpa", rows)
    assert columns["status"] == "skipped" and "at 256 tokens" in columns["detail"]


def test_each_formula_has_a_curve_of_its_own():
    cases = {name: {"batch_size": f"{name} / {LENGTH}"} for name in ("1K", "4K")}
    assert len({p.curve for p in points(yaml=document(cases=cases, resolution=[16, 32]))}) == 2


def test_a_default_that_follows_a_formula_along_the_curve_does_not_split_it(monkeypatch):
    spec = SPECS["attention"]
    later = Parameter("later", int, lambda p: p["batch_size"], "")
    monkeypatch.setitem(SPECS, "attention", replace(spec, parameters=(*spec.parameters, later)))
    found = points(yaml=document(resolution=[16, 32], batch_size=f"64 / {LENGTH}"))
    assert column(found, "later") == [4, 2] and found[0].curve == found[1].curve


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        (f"2**10/{LENGTH}", 64),
        (f"100 // {LENGTH}", 6),
        (f"(1 + {LENGTH}) * 2 - -1", 35),
        (f"max(1, min(8, {WIDTH} / 3, 1.5k))", 8),
        (f"{LENGTH} / 49 * 49", 16),
        ("${point:num_heads} * 3", 6),
        (LENGTH, 16),
    ],
)
def test_a_formula_means_the_same_in_a_file_and_on_the_command_line(formula, value):
    assert column(points(yaml=document(batch_size=formula)), "batch_size") == [value]
    assert column(points(f"params.batch_size={formula}", yaml=document()), "batch_size") == [value]


def test_formulas_may_name_each_other_in_any_order():
    formulas = {"batch_size": f"1K / {LENGTH}", "resolution": "${point:num_heads} * 4"}
    found = points(yaml=document(**formulas, num_heads=f"{WIDTH} / 16", hidden_dim=[32, 64]))
    assert column(found, "batch_size") == [128, 64]


def test_a_formula_need_not_work_out_at_a_point_that_is_left_out():
    settings = {"resolution": "16..128", "batch_size": f"32 / {LENGTH}"}
    assert len(points("max_seq_len=32", yaml=document(**settings))) == 2
    series = {"attention": {"backend": "sdpa", "where": {"batch_size": 1, "seq_len": "16..32"}}}
    assert column(points(yaml=document(series, **settings)), "seq_len") == [32]


def test_a_modules_axis_may_be_worked_out_from_another_of_its_own():
    found = points(yaml=document(MINE, inner=f"${{point:ratio}} * {WIDTH}", ratio=[0.1, 4]))
    assert repr([point.module["inner"] for point in found]) == "[6.4, 256]"
    assert found[1].module_axes == {"inner": 256, "ratio": 4}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            {"batch_size": f"24 / {LENGTH}"},
            r"batch_size: 1.5 is not a whole.* at seq_len=16. Round",
        ),
        ({"batch_size": f"8 // {LENGTH}"}, "0 is zero"),
        ({"batch_size": f"8 / ({LENGTH} - 16)"}, "fails at seq_len=16: it divides by zero"),
        ({"resolution": f"{LENGTH} * 2"}, "cycle resolution -> seq_len -> resolution"),
        ({"hidden_dim": "${point:num_heads}", "num_heads": WIDTH}, "hidden_dim: .*cycle"),
        ({"batch_size": "${point:seq_length}"}, "names seq_length.*Did you mean seq_len"),
        ({"batch_size": "2 * ${point:dtype}"}, "dtype is not a number"),
        ({"batch_size": [1, LENGTH]}, "cannot be part of a list"),
        ({"batch_size": f"{LENGTH} ** 2"}, "cannot work out"),
        ({"batch_size": f"{LENGTH} +"}, "cannot work out"),
        ({"batch_size": f"min() + {LENGTH}"}, "cannot work out"),
        ({"batch_size": f"abs({LENGTH})"}, "'abs' is no number"),
        ({"batch_size": LENGTH + " + 1" * 200}, "at most 400 characters"),
    ],
)
def test_a_bad_formula_is_refused_with_the_cause(params, message):
    with pytest.raises(InputError, match=message):
        points(yaml=document(**params))


@pytest.mark.parametrize("reference", ["${params.hidden_dim}", "${.hidden_dim}"])
def test_a_copy_of_an_axis_multiplies_and_a_note_says_how_to_tie_the_two(caplog, reference):
    assert len(points(yaml=document(hidden_dim=[8, 16], batch_size=reference))) == 4
    [note] = caplog.messages
    assert note.startswith("params.batch_size: ") and f"write {WIDTH}" in note


def test_a_copy_of_one_value_gets_no_note(caplog):
    assert len(points(yaml=document(hidden_dim=8, batch_size="${params.hidden_dim}"))) == 1
    assert not caplog.messages


@pytest.mark.parametrize(
    ("argument", "note"), [("${params.hidden_dim}", "all values"), (f"4 * {WIDTH}", "as text")]
)
def test_a_modules_argument_that_only_seems_to_follow_the_point_gets_a_note(caplog, argument, note):
    mine = {"mine": {"module": {"_target_": "models.Mine", "width": argument}}}
    points(yaml=document(mine, hidden_dim=[8, 16]))
    assert len(caplog.messages) == 1 and note in caplog.text


@pytest.mark.parametrize(("batch", "noted"), [(1, True), (3, False)])
def test_a_point_that_a_curve_loses_to_another_case_gets_a_note(caplog, batch, noted):
    cases = {"fixed": {"batch_size": batch}, "tokens": {"batch_size": "64 / ${point:seq_len}"}}
    given = {"workloads": {"hyena": "auto"}, "params": {"resolution": "16..64"}, "cases": cases}
    assert len(points(yaml=json.dumps(given))) == 6 - noted
    assert ("shares with cases.fixed, as at seq_len=64" in caplog.text) == noted
