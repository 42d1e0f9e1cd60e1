"""A resolution such as 16x90x160."""

import json

import pytest

from support.planning import experiment, points
from sweep.cli import text
from sweep.core.errors import InputError
from sweep.core.point import extents
from sweep.workloads.identity import identity

pytestmark = pytest.mark.usefixtures("workdir")

ATTENTION = "workloads: {attention: sdpa}"


def mine(name):
    module = {"_target_": "models.Mine", "shape": f"${{point:{name}}}"}
    return json.dumps({"workloads": {"mine": {"module": module}}})


@pytest.mark.parametrize("written", ["2x4x1K", "2X4X1024", "'2 x 4 x 2**10'"])
def test_extents_set_data_dim_and_leave_the_row_without_a_resolution(written):
    plan = experiment(f"params.resolution={written}", yaml=ATTENTION).plan
    [point] = plan.points
    row = identity(plan, point)
    assert extents(point.params) == extents(row) == (2, 4, 1024)
    assert (row["data_dim"], row["resolution"], row["seq_len"]) == (3, None, 8192)
    assert text.shape(point.params) == "2x4x1024 = 8K"


def test_equal_extents_are_the_point_of_that_resolution():
    plain = points("params.resolution=32", "params.data_dim=2", yaml=ATTENTION)
    assert points("params.resolution=32x32", yaml=ATTENTION) == plain
    assert plain[0].extents == (32, 32)


def test_extents_of_as_many_axes_lie_on_one_curve_with_ids_of_their_own():
    found = points("params.resolution=4x8,8x4,8x8,2x4x8", yaml=ATTENTION)
    assert len({point.id for point in found}) == 4
    assert [point.curve == found[0].curve for point in found] == [True, True, True, False]


def test_data_dim_multiplies_only_the_plain_resolutions(caplog):
    found = points("params.resolution=4,2x8", "params.data_dim=1,3", yaml=ATTENTION)
    assert sorted(point.extents for point in found) == [(2, 8), (4,), (4, 4, 4)]
    assert not caplog.messages


def test_a_data_dim_that_the_extents_contradict_gets_a_note(caplog):
    [found] = points("params.resolution=2x8", "params.data_dim=3", yaml=ATTENTION)
    assert found.params["data_dim"] == 2
    assert "params.data_dim: it has no effect" in caplog.text


def test_where_takes_extents():
    yaml = "workloads: {attention: {backend: sdpa, where: {resolution: [4x4, 2x8]}}}"
    found = points("params.resolution=4,2x8,8x2", "params.data_dim=1,2", yaml=yaml)
    assert {point.extents for point in found} == {(4, 4), (2, 8)}


def test_a_module_may_name_the_extents():
    found = points("params.resolution=4,2x8", yaml=mine("extents"))
    assert [point.module["shape"] for point in found] == [[4], [2, 8]]


@pytest.mark.parametrize(
    ("yaml", "written", "message"),
    [
        (ATTENTION, "2x2x2x4", "2x2x2x4 has 4 axes, and attention takes 1 or 2 or 3"),
        (ATTENTION, "16x0", "0 is zero; the least is 1, in the extents 16x0"),
        (ATTENTION, "16x", "'' is not a whole number.*in the extents 16x"),
        (ATTENTION, "1Gx1Gx2G", "more than 2\\*\\*62 tokens"),
        ("workloads: {causal_conv1d: auto}", "4x8", "2 axes, and causal_conv1d takes 1"),
        ("workloads: {conv: torch}\nparams: {in_channels: 16}", "4x8", "not a whole number"),
        (mine("resolution"), "4x8", r"Use \$\{point:extents\}"),
    ],
)
def test_bad_extents_are_refused(yaml, written, message):
    with pytest.raises(InputError, match=message):
        points(f"params.resolution={written}", yaml=yaml)
