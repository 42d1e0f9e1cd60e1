import pytest

from support.rows import nights, reused_from, table
from sweep.results.history import tracks
from sweep.results.rows import to_rows
from sweep.results.runs import runs_of

USUAL, SLOW = {"host_probe_ms": 0.02}, {"host_probe_ms": 0.03}
H200 = {"device": "NVIDIA H200"}


def changes(*times):
    rows = to_rows(table(nights(*times)[::-1]))
    found = [change for track in tracks(rows, runs_of(rows), "ms") for change in track.changes]
    return [(one.row["started_at"].day, one.kind, *["once"] * (not one.lasted)) for one in found]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([1.0], []),
        ([1.0, 1.2], [(2, "slower")]),
        ([1.0, 1.02, 0.99, 1.03], []),
        ([1.0, 1.0, 1.3, 1.3, 1.3, 0.7, 0.7], [(3, "slower"), (6, "faster")]),
        ([1.0, 1.0, 3.0, 1.0, 1.2, 1.2], [(3, "slower", "once"), (5, "slower")]),
        ([1.0, 1.1, 1.0, 1.1, 1.0, 1.1, 1.0], [(2, "slower", "once")]),
        ([1.0, 1.02, 1.04, 1.06, 1.08, 1.1], [(6, "slower")]),
        ([1.0, "oom", "error", 1.0], [(2, "oom"), (4, "ok")]),
        ([1.0, "pending", "skipped", 1.0], []),
        ([1.0, (0.5, H200), 1.0, (0.5, H200)], []),
        ([1.0, 2.0, (2.0, reused_from(2)), 1.0], [(2, "slower", "once")]),
        ([(1.0, USUAL), (1.5, SLOW), (1.0, USUAL)], []),
        ([(1.0, USUAL), (1.15, SLOW), (1.15, USUAL)], [(3, "slower")]),
    ],
)
def test_a_change_is_marked_at_the_run_that_first_shows_it(times, expected):
    assert changes(*times) == expected
