from dataclasses import make_dataclass, replace

import pytest

from support.planning import experiment
from sweep.control.changes import changes, extend, with_environment
from sweep.core.device import CARDS
from sweep.core.plan import Measure

YAML = "workloads: {hyena: auto}\nparams: {resolution: 16}\nchains: {mine: [torch_fft]}"


@pytest.fixture
def plan(workdir):
    return replace(experiment(yaml=YAML).plan, torch_version="2.11.0")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": "/a.sqsh"}, "the image was unset and is now /a.sqsh"),
        ({"device": CARDS["h100"].device}, "is now NVIDIA H100"),
        ({"measure": Measure(2, cache="cold")}, "measure.cache"),
        ({"measure": Measure(2, repeats=3)}, "measure.repeats was 1 and is now 3"),
        ({"torch_version": "2.13.0"}, "torch was 2.11.0"),
        ({"chains": {"mine": ["nvsubq"]}}, "chains.mine"),
    ],
)
def test_a_change_that_alters_times_is_named(plan, change, message):
    [found] = changes(plan, replace(plan, **change))
    assert message in found


def test_the_report_and_the_series_order_may_change_and_are_then_todays(workdir):
    old = experiment(yaml="workloads: {hyena: auto, mamba: auto}\nparams: {resolution: 16}").plan
    yaml = "workloads: {attention: auto, hyena: auto}\nparams: {resolution: 16}"
    new = experiment("report.title=New", "report.metric=mem_gb", yaml=yaml).plan
    assert list(changes(old, new)) == []
    assert extend(old, new).report == new.report != old.report
    assert list(extend(old, new).definitions) == ["attention/auto", "hyena/auto", "mamba/auto"]


def test_a_label_cannot_come_to_mean_another_backend(workdir):
    yaml = "workloads: {ours: {workload: hyena, backend: auto}}\nparams: {resolution: 16}"
    old, new = experiment(yaml=yaml), experiment("workloads.ours.backend=nvsubq", yaml=yaml)
    expected = "the backend of the series ours was auto and is now nvsubq"
    assert list(changes(old.plan, new.plan)) == [expected]


def test_an_image_that_was_overwritten_is_a_change(workdir):
    image = workdir / "mine.sqsh"
    image.write_bytes(b"1")
    asked = experiment("cluster=slurm", f"cluster.image={image}", yaml=YAML)
    old = with_environment(asked.plan, asked.launcher)
    assert not list(changes(old, with_environment(old, asked.launcher)))
    image.write_bytes(b"22")
    [found] = changes(old, with_environment(old, asked.launcher))
    assert "the image's file was 1 bytes" in found


def test_a_staged_wheel_may_be_added_but_not_replaced(workdir):
    wheel = workdir / "mine-1.whl"
    wheel.write_bytes(b"1")
    asked = experiment("cluster=slurm", f"cluster.wheel_dir={workdir}", yaml=YAML)
    old = with_environment(asked.plan, asked.launcher)
    (workdir / "other-1.whl").touch()
    assert not list(changes(old, with_environment(old, asked.launcher)))
    wheel.rename(workdir / "mine-2.whl")
    [found] = changes(old, with_environment(old, asked.launcher))
    assert found.startswith("the wheel mine-1.whl was 1 bytes") and found.endswith("now gone")


def test_a_new_field_of_measure_counts_as_a_change_without_being_listed(plan):
    later = make_dataclass("Later", [("spin", int, 1)], bases=(Measure,), frozen=True)
    old, new = (replace(plan, measure=later(2, spin=spin)) for spin in (1, 2))
    assert list(changes(old, new)) == ["measure.spin was 1 and is now 2"]


def test_a_budget_or_a_metric_may_change(plan):
    assert not list(changes(plan, replace(plan, measure=Measure(99), metric="device_ms")))


def test_an_extended_run_keeps_its_id_and_its_points(plan):
    new = experiment("params.resolution=32", "measure.budget_s=9", yaml=YAML).plan
    extended = extend(plan, new)
    assert [point.seq_len for point in extended.points] == [16, 32]
    assert (extended.run_id, extended.measure.budget_s) == (plan.run_id, 9)
