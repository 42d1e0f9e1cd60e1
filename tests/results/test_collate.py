import json
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sweep
from support.rows import PUBLISHED, point, row, write_jsonl, write_run
from sweep.core.errors import InputError
from sweep.core.row import COLUMNS
from sweep.results.collate import collate_run, load
from sweep.workloads.catalog import PARAMETER_COLUMNS

POINTS = [point(resolution=resolution) for resolution in (128, 16, 32)]


def column(table, name):
    return table[name].to_pylist()


def test_a_planned_point_without_a_row_is_pending(tmp_path):
    write_run(tmp_path, POINTS, [row(POINTS[0]), row(POINTS[1])])
    table = sweep.load(tmp_path)
    assert column(table, "seq_len") == [16, 32, 128]
    assert column(table, "status") == ["ok", "pending", "ok"]
    assert column(table, "ms") == [1.0, None, 1.0]


def test_the_highest_attempt_counts_within_each_run(tmp_path):
    rows = [
        row(POINTS[0], 2.0, attempt=10),
        row(POINTS[0], None, status="oom", attempt=9),
        row(POINTS[0], 3.0, run_id="other"),
    ]
    table = load(write_jsonl(tmp_path / "rows.jsonl", rows))
    assert dict(zip(column(table, "run_id"), column(table, "ms"), strict=True)) == {
        "run": 2,
        "other": 3,
    }


def test_columns_and_types_do_not_depend_on_what_was_measured(tmp_path):
    empty = load(write_run(tmp_path / "a", [], []).root)
    pending = load(write_run(tmp_path / "b", POINTS, []).root)
    full = load(write_run(tmp_path / "c", POINTS, map(row, POINTS)).root)
    assert empty.schema == pending.schema == full.schema == load(PUBLISHED).schema
    assert set(empty.schema.names) == {*COLUMNS, *PARAMETER_COLUMNS}
    assert empty.schema.field("num_heads").type == pa.int64()


def test_the_parquet_file_gives_back_the_table(tmp_path):
    rows = [row(POINTS[0], kernels=["k"], warnings=[{"kind": "a", "message": "b"}])]
    run = write_run(tmp_path, POINTS, rows)
    table = collate_run(run)
    assert pq.read_table(run.results_file).equals(table)
    assert load(run.results_file).equals(table)


def test_an_older_parquet_file_does_not_hide_newer_rows(tmp_path):
    run = write_run(tmp_path, POINTS, [])
    collate_run(run)
    write_jsonl(run.rows / "later.jsonl", map(row, POINTS))
    assert column(load(run.results_file, run.root), "status") == ["ok"] * 3


@pytest.mark.parametrize("lost", ["rows", "rows/later.jsonl"])
def test_a_run_copied_without_some_rows_keeps_its_results(tmp_path, lost):
    run = write_run(tmp_path / "run", POINTS, [row(POINTS[0])])
    write_jsonl(run.rows / "later.jsonl", [row(POINTS[1])])
    before = collate_run(run)
    (run.root / lost).rename(tmp_path / "left behind")
    assert collate_run(run).equals(before)


def test_a_damaged_results_file_is_written_again_only_from_rows(tmp_path):
    run = write_run(tmp_path, POINTS, map(row, POINTS))
    run.results_file.write_text("cut short")
    assert column(collate_run(run), "status") == ["ok"] * 3
    run.results_file.write_text("cut short")
    shutil.rmtree(run.rows)
    with pytest.raises(InputError, match="not a readable Parquet"):
        collate_run(run)


def test_copies_that_were_measured_apart_are_both_kept(tmp_path, caplog):
    for name, ms in (("a", 3.0), ("b", 2.0)):
        later = row(POINTS[1], ms, started_at=f"2026-02-0{ms:.0f}T00:00:00+00:00")
        write_run(tmp_path / name, POINTS[:2], [row(POINTS[0]), later])
    write_run(tmp_path / "older", POINTS[:2], [row(POINTS[0])])
    assert len(load(tmp_path / "a", tmp_path / "older")) == 2 and not caplog.text

    table = load(tmp_path)
    assert column(table, "ms") == [2, 1, 3, 1]
    assert [name == "run" for name in column(table, "run_id")] == [True, True, False, False]
    assert "measured apart" in caplog.text
    pq.write_table(table, tmp_path / "all.parquet")
    assert load(tmp_path / "a", tmp_path / "all.parquet", tmp_path / "b").equals(table)

    assert len(load(*tmp_path.glob("*/rows"))) == 2
    assert "1 of the points have two different rows" in caplog.text


def test_a_folder_of_runs_is_searched_but_not_a_runs_reruns(tmp_path):
    for name in ("a", "deep/b", "a/reruns/1"):
        write_run(tmp_path / name, POINTS[:1], [row(POINTS[0], run_id=name)], run_id=name)
    assert column(load(tmp_path), "run_id") == ["a", "deep/b"]
    assert column(load(tmp_path / "a"), "run_id") == ["a"]


@pytest.mark.parametrize("seed", range(8))
def test_order_and_repeats_do_not_matter(tmp_path, seed):
    rng = random.Random(seed)
    points = [point(s, 2**n) for s in ("hyena/auto", "mamba/auto") for n in range(6)]
    rows = [
        row(
            rng.choice(points), 1 + rng.random(), attempt=rng.randint(1, 3), run_id=rng.choice("ab")
        )
        for _ in range(80)
    ]
    expected = load(write_jsonl(tmp_path / "all.jsonl", rows))
    shuffled = rng.sample(rows + rng.sample(rows, 30), 110)
    files = [write_jsonl(tmp_path / f"{n}.jsonl", shuffled[n::3]) for n in range(3)]
    assert load([*files, files[0]]).equals(expected)
    assert len(expected) == len({(one["run_id"], one["point_id"]) for one in rows})


def test_cases_are_in_natural_order(tmp_path):
    rows = [row(point(hidden_dim=n, case=f"h{n}")) for n in (512, 8, 64)]
    assert column(load(write_jsonl(tmp_path / "r.jsonl", rows)), "case_name") == [
        "h8",
        "h64",
        "h512",
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((3, 5), [3, 5]),
        ((3, 0.5), [0.5, 3.0]),
        ((3, "wide"), ["3", "wide"]),
        ((True, None), [None, True]),
    ],
)
@pytest.mark.parametrize("files", [1, 2])
def test_a_modules_own_axis_is_a_typed_column(tmp_path, values, expected, files):
    rows = [row(point("mine", workload="module", taps=value)) for value in values]
    for number in range(files):
        write_jsonl(tmp_path / f"{number}.jsonl", rows[number::files])
    assert repr(column(load(tmp_path), "taps")) == repr(expected)


def test_a_parquet_file_that_pandas_or_duckdb_rewrote_is_read(tmp_path):
    import duckdb

    run = write_run(tmp_path, POINTS, map(row, POINTS[:2]))
    table = collate_run(run)
    table.to_pandas().iloc[[2, 0, 1]].to_parquet(tmp_path / "d.parquet")
    duckdb.read_parquet(str(run.results_file)).write_parquet(str(tmp_path / "duck.parquet"))
    assert load(tmp_path / "d.parquet").equals(table)
    assert load(tmp_path / "duck.parquet").equals(table)


def test_a_newer_schema_is_refused_by_name(tmp_path):
    run = write_run(tmp_path / "run", POINTS, map(row, POINTS))
    newer = load(run.root).set_column(0, "schema", pa.array([7] * 3))
    pq.write_table(newer, tmp_path / "new.parquet")
    write_jsonl(tmp_path / "new.jsonl", [row(POINTS[0]), {"schema": 7, "ms": [1, 2]}])
    run.plan_file.write_text(json.dumps(json.loads(run.plan_file.read_text()) | {"schema": 7}))
    for source in ("new.parquet", "new.jsonl", "run"):
        with pytest.raises(InputError, match=f"{source}.*schema 7 is newer"):
            load(tmp_path / source)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.parquet", b"PAR1 cut short", "not a readable Parquet file"),
        ("a.csv", b"ms\n1\n", "CSV"),
        ("a.jsonl", b'{"loss": 1}\n', "a.jsonl:1: it has no 'mixer'"),
        ("a.json", b'[\n  {"mixer": "hyena"}\n]\n', "a JSON array"),
        ("a.png", b"\x89PNG\r\n\x1a\n", "no other line is a row"),
    ],
)
def test_a_file_of_another_kind_is_refused(tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(InputError, match=message):
        load(tmp_path / name)


def test_a_damaged_plan_is_named(tmp_path):
    write_run(tmp_path, POINTS, []).plan_file.write_text("{")
    with pytest.raises(InputError, match=r"plan\.json: damaged"):
        load(tmp_path)
