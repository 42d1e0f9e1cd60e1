import re
from pathlib import Path

from support.rows import point, row, write_run
from sweep.core.status import Status
from sweep.results.schema import TYPES

MANUAL = (Path(__file__).parents[2] / "docs/results.md").read_text("utf-8")


def test_every_column_is_listed_with_its_type():
    section = MANUAL.partition("## Columns")[2].partition("## Statuses")[0]
    listed = {
        name: type_
        for names, type_ in re.findall(r"^\| (`.*?`) \| (\w+)", section, re.MULTILINE)
        for name in re.findall(r"\w+", names)
    }
    assert listed == {name: re.match(r"\w+", str(type_))[0] for name, type_ in TYPES.items()}


def test_every_status_is_listed():
    assert [status for status in Status if f"\n| `{status}` |" not in MANUAL] == []


def test_the_pandas_and_duckdb_example_runs(tmp_path, monkeypatch, capsys):
    points = [point(series, n) for series in ("hyena/auto", "mamba/auto") for n in (16, 4096)]
    write_run(tmp_path / "runs/reach_hidden8/today", points, [row(p, 7.25) for p in points[:3]])
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], {})
    printed = capsys.readouterr().out
    assert re.search(r"4096 +7.25 +NaN", printed)
    assert re.search(r"mamba/auto\W+1\W+16\W+7.25", printed)
