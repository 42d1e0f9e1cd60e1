"""A module's axis beside the parameter or column of the same name, from the rows to the report."""

import csv
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sweep
from support.rows import point, row, table, write_jsonl, write_run
from sweep.cli.main import main
from sweep.cli.selection import select
from sweep.core.errors import InputError
from sweep.core.gate import Gate
from sweep.results.collate import collate, collate_run
from sweep.results.compare import pair_points
from sweep.results.gates import evaluate
from sweep.results.report.caption import caption
from sweep.results.report.panels import arrange
from sweep.results.rows import parameters, to_rows

# The name, the built-in series that has it, that one's values, and the user's.
CLASHES = [
    ("padding", "conv/torch", [0, 1], ["same", "valid"]),
    ("grid", "hyena/auto", ["double", "single"], [4, 8]),
    ("residual", "conv/torch", [False, True], [0.1, 0.5]),
    ("residual", "conv/torch", [False, True], [0, 1]),
    ("num_heads", "attention/sdpa", [2, 4], [0.5, "all"]),
]
clashes = pytest.mark.parametrize(("name", "series", "ours", "hers"), CLASHES, ids=str)


def mine(resolution=16, **axes):
    return point("mine", resolution, workload="module", **axes)


def both(name, series, ours, hers, resolution=16):
    needed = {"in_channels": 16, "data_dim": 2} if series.startswith("conv") else {"data_dim": 2}
    return [
        *(point(series, resolution, **needed, **{name: value}) for value in ours),
        *(mine(resolution, data_dim=2, **{name: value}) for value in hers),
    ]


def spelt(value):
    return value if isinstance(value, str) else json.dumps(value)


@clashes
@pytest.mark.parametrize("measured", [0, 3, 4])
def test_the_column_is_text_and_gives_both_their_values_back(
    tmp_path, caplog, name, series, ours, hers, measured
):
    points = both(name, series, ours, hers)
    run = write_run(tmp_path, points, map(row, points[:measured]))
    collate_run(run)
    written = pq.read_table(run.results_file)
    assert written[name].to_pylist() == [spelt(value) for value in (*ours, *hers)]
    assert sweep.load(run.root).equals(written) and sweep.load(run.results_file).equals(written)
    read = [parameters(one)[name] for one in to_rows(collate([run.results_file]))]
    assert repr(read) == repr(ours + hers)
    assert not caplog.messages


def test_the_column_keeps_its_type_where_the_values_fit(tmp_path):
    rows = map(row, both("padding", "conv/torch", [1], [0, 2.0]))
    found = sweep.load(write_jsonl(tmp_path / "rows.jsonl", rows))["padding"]
    assert (found.type, found.to_pylist()) == (pa.int64(), [1, 0, 2])


def test_the_column_has_its_type_again_without_the_modules_rows(tmp_path):
    rows = map(row, both(*CLASHES[0]))
    frame = sweep.load(write_jsonl(tmp_path / "rows.jsonl", rows)).to_pandas()
    frame.query("workload == 'conv'").to_parquet(tmp_path / "conv.parquet")
    assert sweep.load(tmp_path / "conv.parquet")["padding"].to_pylist() == [0, 1]


@pytest.mark.parametrize("written", [3, "three"], ids=["through Arrow", "line by line"])
def test_what_a_worker_wrote_under_the_name_of_an_axis_does_not_count(tmp_path, written):
    rows = [row(mine(padding=7), padding=written, remark="kept")]
    path = write_jsonl(tmp_path / "rows.jsonl", rows)
    assert sweep.load(path).select(["padding", "remark"]).to_pylist() == [
        {"padding": 7, "remark": "kept"}
    ]
    assert "remark" not in parameters(to_rows(collate([path]))[0])


def test_an_integer_past_64_bits_is_kept_as_text(tmp_path):
    run = write_run(tmp_path, [mine(seed=2**70)], [])
    assert sweep.load(run.root)["seed"].to_pylist() == [str(2**70)]


@clashes
def test_where_chooses_by_the_values_of_either(name, series, ours, hers):
    rows = table(map(row, both(name, series, ours, hers)))
    for value in (*ours, *hers):
        [found] = to_rows(select(rows, [f"{name}={spelt(value)}"]))
        assert repr(parameters(found)[name]) == repr(value)
    assert len(select(rows, [f"{name}={spelt(ours[0])},{spelt(hers[1])}"])) == 2
    with pytest.raises(InputError, match=f"no row matches. {name} has: .*{hers[1]}"):
        select(rows, [f"{name}=other"])


@clashes
def test_a_gate_does_not_pair_by_a_name_that_is_all_they_share(name, series, ours, hers):
    rows = table(map(row, both(name, series, ours, hers), [2, 4, 3, 8]))
    gates = [
        Gate("all", "ms", ["mine"], relative_to=[series], max=2),
        Gate("first", "ms", ["mine"], {name: hers[:1]}, [series], max=2),
        Gate("back", "ms", [series], {name: ours[1:]}, ["mine"], max=2),
    ]
    every, first, back = evaluate(gates, rows)
    assert (every.outcome, first.outcome, back.outcome) == ("failed", "passed", "passed")
    assert f"(8 against 2) at {name}={hers[1]} " in every.message
    assert "(4 against 3)" in back.message


def test_a_gate_pairs_by_a_parameter_that_both_sweep():
    rows = map(row, both("num_heads", "attention/sdpa", [2, 4], [2, 4]), [1, 10, 1, 10])
    [verdict] = evaluate(
        [Gate("g", "ms", ["mine"], relative_to=["attention/sdpa"], max=1)], table(rows)
    )
    assert verdict.outcome == "passed"


@clashes
def test_compare_pairs_each_point_with_itself_also_in_a_table_without_the_other(
    name, series, ours, hers
):
    rows = list(map(row, both(name, series, ours, hers)))
    for some in (rows[:2], rows[2:]):
        pairs = pair_points(to_rows(table(rows)), to_rows(table(some)))
        found = [(a["point_id"], b["point_id"]) for a, b in pairs if b]
        assert found == [(one["point_id"], one["point_id"]) for one in some]


@clashes
def test_their_curves_share_a_panel(name, series, ours, hers):
    points = [one for size in (16, 32) for one in both(name, series, ours, hers, size)]
    panels = arrange(to_rows(table(map(row, points))))
    if series.startswith("conv"):  # It has no length, so it never stands beside a layer.
        assert len(panels) == 2 * 2 + 2
    else:
        [panel] = panels
        assert [len(curve.rows) for curve in panel.curves] == [2] * 4


def test_an_axis_puts_no_parameter_of_its_name_into_a_label(workdir, capsys):
    points = [point("attention/sdpa"), mine(window=3), mine(window=5)]
    write_run(workdir / "run", points, map(row, points))
    assert main(["compare", "run", "run"]) == 0
    assert re.findall(r"window=\d", capsys.readouterr().out) == ["window=3", "window=5"]


def test_a_caption_gives_an_axis_no_meaning():
    rows = map(row, [mine(num_heads="all", causal=0.5)])
    assert "causal=0.5 num_heads=all" in caption(arrange(to_rows(table(rows))))


def test_the_commands_show_both_kinds_of_value(workdir, capsys):
    name, _, ours, hers = CLASHES[1]
    points = [one for size in (16, 32) for one in both(*CLASHES[1], size)]
    run = write_run(workdir / "run", points, [row(one, mem_gb=None) for one in points])
    assert main(["compare", "run", "run", "--json"]) == 0
    assert [one[name] for one in json.loads(capsys.readouterr().out)[::2]] == ours + hers
    assert main(["report", "run"]) == main(["collate", "run", "-o", "rows.csv"]) == 0
    for path in (run.report / "time.csv", workdir / "rows.csv"):
        lines = list(csv.DictReader(path.read_text().splitlines()))
        assert [line[name] for line in lines[::2]] == ["double", "single", "4", "8"]
