from dataclasses import replace

import pytest

from support.launches import started
from support.rows import plan, point, row, write_jsonl
from sweep.control.rerun import rerun
from sweep.planning.forecast import forecast
from sweep.results.collate import load
from sweep.results.compare import pair_points
from sweep.results.rows import to_rows
from sweep.workloads.catalog import CONSTANT_DEFAULTS


def before(name, today):
    """The point as a release without that parameter planned it."""
    return replace(today, params={k: v for k, v in today.params.items() if k != name})


@pytest.mark.parametrize(
    ("name", "values"), [("grid", ["single", None]), ("causal", [True, False])]
)
def test_an_earlier_row_gets_the_default_and_pairs_with_todays(tmp_path, name, values):
    today = point("hyena/auto")
    rows = [row(before(name, today)), row(point("mamba/auto"))]
    old = load(write_jsonl(tmp_path / "old.jsonl", rows))
    new = load(write_jsonl(tmp_path / "new.jsonl", [row(today, run_id="new")]))

    assert old[name].to_pylist() == values
    [pair] = pair_points(to_rows(old)[:1], to_rows(new))
    assert None not in pair


def test_an_earlier_row_gets_the_columns_that_follow_from_it(tmp_path):
    old = row(point(data_dim=2, batch_size=4), 2.0, extents=None)
    [found] = load(write_jsonl(tmp_path / "old.jsonl", [old])).to_pylist()
    assert (found["extents"], found["tokens_per_s"]) == ([16, 16], 4 * 256 / 0.002)


def test_a_rerun_does_not_take_a_later_parameter_for_the_users_axis(no_workers, monkeypatch):
    yaml = """
    workloads: {mine: {module: {_target_: torch.nn.Identity, taps: "${point:taps}"}}}
    params: {resolution: 4, taps: 3}
    """
    run = started(yaml=yaml).run
    [today] = (stored := run.read_plan()).points
    run.write_plan(replace(stored, points=[replace(today, axis_names=None)]))
    monkeypatch.setitem(CONSTANT_DEFAULTS["module"], "gained", 1)
    [again] = rerun(run, today.id, trace=False, current=True).plan.points
    assert (again.module_axes, again.params["gained"]) == ({"taps": 3}, 1)


def test_an_earlier_plan_is_forecast_with_the_default():
    today = point("hyena/auto", 2**20)
    old, new = forecast(plan(), [before("grid", today), today], look_for_packages=False)
    assert old.estimate == new.estimate
