from dataclasses import replace

from support.rows import plan, point, row, write_jsonl
from sweep.planning.forecast import forecast
from sweep.results.collate import load
from sweep.results.compare import pair_points
from sweep.results.rows import to_rows


def before(name, today):
    """The point as a release without that parameter planned it."""
    return replace(today, params={k: v for k, v in today.params.items() if k != name})


def test_an_earlier_row_gets_the_default_and_pairs_with_todays(tmp_path):
    today = point("hyena/auto")
    rows = [row(before("grid", today)), row(point("mamba/auto"))]
    old = load(write_jsonl(tmp_path / "old.jsonl", rows))
    new = load(write_jsonl(tmp_path / "new.jsonl", [row(today, run_id="new")]))

    assert old["grid"].to_pylist() == ["single", None]
    [pair] = pair_points(to_rows(old)[:1], to_rows(new))
    assert None not in pair


def test_an_earlier_plan_is_forecast_with_the_default():
    today = point("hyena/auto", 2**20)
    old, new = forecast(plan(), [before("grid", today), today], look_for_packages=False)
    assert old.estimate == new.estimate
