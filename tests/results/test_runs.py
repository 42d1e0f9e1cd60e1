import shutil
from pathlib import Path

import pytest

from support.rows import PUBLISHED, night, point, reused_from, row, table, write_run
from sweep.results.collate import collate, collate_named
from sweep.results.runs import runs_in

NAMELESS = {"run_name": None}
LATER = {"started_at": "2026-03-01T14:30:00+00:00"}


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        ({"tag": "before"}, {}, ["before", "night2"]),
        ({"tag": "ci"}, {"tag": "ci"}, ["ci, night1", "ci, night2"]),
        ({"run_name": "out"}, {"run_name": "out"}, ["out, 2026-03-01", "out, 2026-03-02"]),
        ({"run_name": "2026-03-01_03-00-00.123"}, NAMELESS, ["2026-03-01", "2026-03-02"]),
        (NAMELESS, NAMELESS | LATER, ["2026-03-01 02:00", "2026-03-01 14:30"]),
        (NAMELESS | LATER, NAMELESS | LATER, ["2026-03-01 id01", "2026-03-01 id02"]),
    ],
)
def test_runs_are_told_apart_by_tag_name_and_date_before_their_id(first, second, labels):
    runs = runs_in(table([night(2, **second), night(1, **first)]))
    assert [run.label for run in runs.values()] == labels


def test_a_run_is_dated_by_its_own_measurements():
    rows = [night(1), night(2), night(3, **reused_from(1)), night(3, of=point(resolution=32))]
    assert [run.date.day for run in runs_in(table(rows)).values()] == [1, 2, 3]


def test_a_run_of_the_first_release_goes_by_its_folder_and_an_imported_one_by_its_file(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "released/0.1/run", tmp_path / "before")
    runs = runs_in(collate_named([tmp_path, PUBLISHED]))
    assert [run.label for run in runs.values()] == [PUBLISHED.stem, "before"]
    assert collate([tmp_path])["run_name"].unique().to_pylist() == [None]


def test_copies_that_were_measured_apart_each_go_by_their_own_folder(tmp_path):
    for name, day in (("early", 1), ("late", 2)):
        measured = row(point(), float(day), started_at=f"2026-02-0{day}T00:00:00+00:00")
        write_run(tmp_path / name, [point()], [measured | NAMELESS])
    rows = collate_named([tmp_path]).to_pylist()
    assert {one["ms"]: one["run_name"] for one in rows} == {1: "early", 2: "late"}
