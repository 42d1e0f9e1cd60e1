import pytest

from support.planning import experiment, points
from sweep.cli.plan_text import describe_plan
from sweep.planning.causality import causality_note
from sweep.planning.forecast import forecast

pytestmark = pytest.mark.usefixtures("workdir")

REACH = ("+experiment=reach_hidden8", "max_seq_len=256")


def test_the_plan_says_which_series_are_causal_where_they_differ():
    plan = experiment(*REACH).plan
    printed = describe_plan(plan, forecast(plan, plan.points, look_for_packages=False))
    assert (
        "In 1D, causal: hyena/auto; seeing both directions: attention/sdpa, mamba/auto." in printed
    )
    assert "In 2D" not in printed


@pytest.mark.parametrize("setting", ["~cases.d1", "params.causal=false", "params.causal=no,yes"])
def test_series_that_agree_get_no_note(setting):
    assert causality_note(points(*REACH, setting)) is None
