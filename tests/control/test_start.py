"""Starts runs in this process. The launcher takes each launch, and measures nothing."""

import shutil

import pytest

from support.launches import measured, started
from sweep.cli.summary import summarise
from sweep.control.finish import finish
from sweep.control.start import resume
from sweep.control.status import run_status
from sweep.core.errors import InputError, SweepError
from sweep.core.jsonl import Appender
from sweep.launch.launcher import Job
from sweep.results.collate import load

pytestmark = pytest.mark.usefixtures("no_workers")

YAML = "workloads: {hyena: auto}\nparams: {resolution: [16, 32]}\noutput: run"


@pytest.fixture
def run(no_workers):
    return measured(started(yaml=YAML))


def test_a_run_without_its_rows_is_extended_from_its_results(run):
    before = load(run.root)
    shutil.rmtree(run.rows)
    assert run_status(run).counts["ok"] == 2
    longer = started("params.resolution=[16,32,64]", yaml=YAML)
    assert len(longer.awaited) == 1
    measured(longer)
    run.results_file.unlink()
    assert load(run.root).slice(0, 2).equals(before)


def test_a_run_without_its_rows_has_nothing_to_resume(run):
    shutil.rmtree(run.rows)
    assert resume(run, ()).launch is None


def test_a_run_without_the_rows_of_a_retry_keeps_what_the_retry_measured(no_workers):
    run = measured(started(yaml=YAML), status="oom")
    [first] = run.rows.iterdir()
    measured(resume(run, ["oom"]))
    before = load(run.root)
    [retry] = set(run.rows.iterdir()) - {first}
    retry.unlink()
    assert finish(run).table.equals(before) and run_status(run).counts["ok"] == 2
    assert resume(run, ["oom"]).launch is None
    run.results_file.unlink()
    assert load(run.root).equals(before)


def test_a_run_that_is_extended_while_its_jobs_are_looked_up_still_has_a_status(run, monkeypatch):
    def extended_meanwhile(*_):
        launch = started("params.resolution=[16,32,64]", yaml=YAML).launch
        return [Job("1", "measure", launch.number, [0], "PENDING")]

    monkeypatch.setattr("sweep.control.status.live_jobs", extended_meanwhile)
    status = run_status(run)
    assert (status.counts["ok"], len(status.jobs), status.unowned) == (2, 1, 0)


@pytest.fixture
def takes_setup(monkeypatch):
    monkeypatch.setattr("sweep.launch.local.LocalLauncher.check", lambda *_: None)


def test_setup_lines_may_be_mended_until_they_have_given_a_time(takes_setup):
    measured(started("cluster.setup=[a]", yaml=YAML), status="unavailable", ms=None)
    measured(started("cluster.setup=[b]", yaml=YAML))
    assert started("cluster.setup=b", yaml=YAML).launch is None
    with pytest.raises(InputError, match=r"cluster\.setup was \['b'\] and is now \['c'\]"):
        started("cluster.setup=[c]", yaml=YAML)


def test_setup_lines_cannot_change_under_jobs_that_will_give_times(takes_setup, monkeypatch):
    started("cluster.setup=[a]", yaml=YAML)
    queued = Job("1", "measure", 1, [0], "PENDING")
    monkeypatch.setattr("sweep.launch.local.LocalLauncher.jobs", lambda *_: [queued])
    with pytest.raises(InputError, match=r"cluster\.setup was \['a'\] and is now unset"):
        started(yaml=YAML)


@pytest.mark.parametrize("also_lost", ["code", "rows", "state"])
def test_a_run_without_its_plan_is_read_but_not_added_to(run, also_lost):
    before = load(run.root)
    run.plan_file.unlink()
    shutil.rmtree(run.root / also_lost)
    with pytest.raises(InputError, match=r"lost its plan\.json"):
        started("measure.cache=cold", yaml=YAML)
    assert load(run.root).equals(before)


def test_nothing_makes_a_moved_folder_again(run, workdir):
    file = Appender(run.rows)
    run.root.rename(workdir / "new")
    for write in (lambda: file.append({}), lambda: finish(run)):
        with pytest.raises(SweepError, match="was moved or deleted"):
            write()
    run.write_fault(1, "stopped")
    assert not run.root.exists()


def test_a_worker_does_not_write_into_a_later_run_of_the_same_name(run, workdir):
    file = Appender(run.rows)
    run.root.rename(workdir / "new")
    measured(started(yaml=YAML))
    with pytest.raises(SweepError, match="was moved or deleted"):
        file.append({})


@pytest.mark.parametrize(("causal", "said"), [([], True), (["params.causal=true"], False)])
def test_the_summary_says_when_series_differ_in_causality(causal, said):
    launched = started("+workloads.mamba=auto", *causal, yaml=YAML)
    summary = summarise(launched.plan, finish(measured(launched)))
    assert ("differ in causality" in summary) is said


def test_a_point_joins_the_curve_of_a_later_formula(no_workers):
    yaml = "{workloads: {hyena: auto}, params: {resolution: 32, batch_size: 2}, output: run}"
    measured(started(yaml=yaml))
    later = started("params.resolution=16,32", "params.batch_size=64/${point:seq_len}", yaml=yaml)
    assert load(measured(later).root)["derived"].to_pylist() == [["batch_size"]] * 2
