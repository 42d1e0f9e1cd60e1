"""An axis of a user's module keeps its meaning, whatever else has its name."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from support.planning import experiment, points
from sweep.core.errors import InputError
from sweep.core.module_axes import READ_AS_PARAMETERS, RESERVED
from sweep.core.row import COLUMNS
from sweep.workloads.catalog import PARAMETER_COLUMNS, workload_params

pytestmark = pytest.mark.usefixtures("workdir")

CONV = {"workload": "conv", "backend": "torch", "params": {"in_channels": 16}}


def mine(*names, **settings):
    arguments = {f"argument{n}": f"${{point:{name}}}" for n, name in enumerate(names)}
    return {"module": {"_target_": "models.Mine", **arguments}, **settings}


def document(workloads, gates=None, **params):
    return json.dumps(
        {"workloads": workloads, "params": {"resolution": 16, **params}, "gates": gates or {}}
    )


def values(found, name):
    by_series = {point.series: [] for point in found}
    for point in found:
        by_series[point.series].append(point.params[name])
    return by_series


@pytest.mark.parametrize("given", [["Same", "valid"], [-4, 8], [0.1, 0.5]], ids=str)
def test_any_name_that_is_not_reserved_takes_any_values(given):
    names = sorted({*COLUMNS, *PARAMETER_COLUMNS} - RESERVED - {"short_conv_backend"})
    workloads = {name: mine(name, params={name: given}) for name in names}
    found = points(yaml=document(workloads))
    expected = [{name: value} for name in names for value in given]
    assert repr([point.module_axes for point in found]) == repr(expected)
    assert [point.module["argument0"] for point in found] == given * len(names)


@pytest.mark.parametrize("name", ["ms", "device"])
def test_a_reserved_name_is_refused(name):
    with pytest.raises(InputError, match=f"params.{name}: a fixed column"):
        points(yaml=document({"mine": mine(name)}, **{name: 1}))


def test_the_recorded_names_are_those_of_the_first_release():
    path = Path(__file__).parents[1] / "released/0.1/run/results.parquet"
    released = set(pq.read_schema(path).names) - {"taps"}
    assert released == RESERVED | READ_AS_PARAMETERS


def test_values_that_suit_both_are_an_axis_of_both(caplog):
    found = points(yaml=document({"conv": CONV, "mine": mine("padding")}, padding=[0, 1]))
    assert values(found, "padding") == {"conv": [0, 1], "mine": [0, 1]}
    assert not caplog.messages


def test_values_that_a_workload_cannot_take_are_the_modules_alone(caplog):
    found = points(yaml=document({"conv": CONV, "mine": mine("padding")}, padding=[0, "same"]))
    assert values(found, "padding") == {"conv": [1], "mine": [0, "same"]}
    [note] = caplog.messages
    assert "params.padding: 'same' is not a whole number" in note and "only your module" in note


def test_each_series_may_have_values_of_its_own(caplog):
    own = mine("grid", params={"grid": "4..16"}, where={"grid": [4, 8]})
    found = points(yaml=document({"hyena": "auto", "mine": own}, grid=["single", "double"]))
    assert values(found, "grid") == {"hyena/auto": ["single", "double"], "mine": [4, 8]}
    assert not caplog.messages


def test_a_built_in_series_is_still_held_to_its_own_values():
    conv = CONV | {"params": {"in_channels": 16, "padding": "same"}}
    with pytest.raises(InputError, match=r"workloads\.conv\.params\.padding: 'same' is not"):
        points(yaml=document({"conv": conv, "mine": mine("padding")}, padding="same"))


def test_a_spelling_that_the_first_release_understood_gives_the_same_point():
    yaml = document({"mine": mine("causal", "grid")})
    [found] = points("params.causal=no", "params.grid=DOUBLE", yaml=yaml)
    assert found.module_axes == {"causal": False, "grid": "double"}
    assert found.id == "ea3a83771aeb80d5"


def test_a_gate_may_choose_by_the_values_of_both():
    gates = {"g": {"column": "ms", "max": 1, "where": {"grid": [4, "DOUBLE"]}}}
    workloads = {"hyena": "auto", "mine": mine("grid", params={"grid": [4, 8]})}
    [gate] = experiment(yaml=document(workloads, gates)).plan.gates
    assert {4, "double"} <= set(gate.where["grid"])


def test_a_workload_does_not_see_the_axes_of_its_module():
    [found] = points(yaml=document({"mine": mine("causal", "hidden_dim")}, causal=True))
    assert found.params.keys() - workload_params(found).keys() == {"causal"}


def test_a_parameter_newer_than_the_first_release_does_not_take_a_modules_axis(caplog):
    asked = {"workload": "attention", "backend": "flex", "params": {"window": "${params.window}"}}
    workloads = {"attention": "sdpa", "asked": asked, "mine": mine("window")}
    found = points(yaml=document(workloads, window=[4, 8]))
    assert values(found, "window") == {"attention/sdpa": [0], "asked": [4, 8], "mine": [4, 8]}
    [note] = caplog.messages
    assert "not that of attention/sdpa. To give it" in note and "own `params`" in note
