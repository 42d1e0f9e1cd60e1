import pytest

from support.planning import experiment
from sweep.core import records
from sweep.core.errors import InputError
from sweep.core.jsonl import Appender
from sweep.core.run_folder import LatestRows, RunFolder


@pytest.fixture
def run(workdir):
    return RunFolder(workdir / "run")


def test_a_plan_reads_back_as_it_was_written(run):
    plan = experiment("+experiment=hyena_vs_peer", "cluster=gb200").plan
    run.write_plan(plan)
    read = run.read_plan()
    assert (read.points, read.device, read.measure) == (plan.points, plan.device, plan.measure)
    assert records.dumps(read) == records.dumps(plan)


@pytest.mark.parametrize(
    ("text", "message"), [("{", "damaged"), ('{"schema": 2}', "schema 2 is newer")]
)
def test_a_plan_that_cannot_be_read_is_refused_by_name(run, text, message):
    run.root.mkdir()
    run.plan_file.write_text(text)
    with pytest.raises(InputError, match=f"plan.json: {message}"):
        run.read_plan()


def test_a_setting_of_a_later_release_is_refused_and_not_passed_over(run):
    run.write_plan(experiment("+experiment=fp8_gemm_smoke").plan)
    run.plan_file.write_text(run.plan_file.read_text().replace('"repeats"', '"spin": 1, "repeats"'))
    with pytest.raises(InputError, match=r"plan.json: a newer .* Measure has no field 'spin'"):
        run.read_plan()


def test_a_tilde_that_names_no_user_is_a_folder_that_does_not_exist(workdir):
    with pytest.raises(InputError, match="~runs/first: not a run folder: it does not exist"):
        RunFolder.open("~runs/first")


def test_the_highest_attempt_counts_whatever_the_order(run):
    run.root.mkdir()
    file = Appender(run.rows)
    for attempt in (2, 3, 1):
        file.append({"point_id": "a", "attempt": attempt})
    assert LatestRows(run).refresh() == {"a": {"point_id": "a", "attempt": 3}}
