import pytest

from sweep.control.outstanding import outstanding, owned
from sweep.core.launch import Launch, Shard
from sweep.core.plan import Measure
from sweep.core.point import Point
from sweep.launch.launcher import Job

STATUSES = ["ok", "mismatch", "oom", "timeout", "error", "unsupported", "unavailable", "skipped"]
POINTS = [Point(name, "s", None, "hyena", "auto", {}) for name in [*STATUSES, "new"]]
ROWS = {name: {"status": name, "attempt": 1} for name in STATUSES}
FIRST = Launch(1, "local", Measure(10), [Shard(dict.fromkeys(STATUSES, 1), 0)])
ALWAYS = {"new": 1, "unavailable": 2}


@pytest.mark.parametrize(
    ("settings", "retry", "more"),
    [
        (Measure(10), (), {}),
        (Measure(5), (), {}),
        (Measure(20), (), {"skipped": 2, "timeout": 2}),
        (Measure(10, setup_limit_s=5000), (), {"timeout": 2}),
        (Measure(10), ("oom", "error"), {"oom": 2, "error": 2}),
    ],
)
def test_what_a_second_launch_takes(settings, retry, more):
    assert outstanding(POINTS, ROWS, [FIRST], settings, retry) == ALWAYS | more


def test_a_row_is_judged_by_the_budget_that_it_was_made_under():
    second = Launch(2, "local", Measure(20), [Shard({"skipped": 2, "timeout": 2}, 0)])
    rows = ROWS | {"skipped": {"status": "skipped", "attempt": 2}}  # `timeout` was interrupted.
    assert outstanding(POINTS, rows, [FIRST, second], Measure(20)) == ALWAYS | {"timeout": 2}


def test_a_job_owns_its_own_shards_only():
    launch = Launch(1, "slurm", Measure(1), [Shard({"a": 1}, 0), Shard({"b": 2}, 0)])
    jobs = [Job("7_1", "measure", 1, [1], "PENDING"), Job("8", "collate", 1, [], "PENDING")]
    assert owned(jobs, [launch]) == {"b": 2}
