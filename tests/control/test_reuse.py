import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from support.launches import measured, started
from support.planning import experiment
from sweep.cli.main import main
from sweep.control.frozen_code import digest, frozen_code
from sweep.control.start import preview, resume
from sweep.core.errors import InputError
from sweep.results.collate import load

YAML = """
workloads:
  hyena: quick
  mine: {module: {_target_: mine.Layer}}
  other: {module: {_target_: other.Layer}}
chains: {quick: [torch_fft]}
params: {resolution: [16, 32]}
output: old
"""
ALL = {"hyena/quick", "mine", "other"}
THIRD = "+workloads.third.module._target_=third.Layer"


@pytest.fixture
def old(no_workers):
    files = {"mine.py": "import helper, einsum", "helper.py": "", "other.py": "", "third.py": ""}
    for name, text in files.items():
        Path(name).write_text(text)
    return measured(started(yaml=YAML), job_id="7", parameters=5)


def to_measure(*overrides):
    """The series that a new run would hand to its workers, and its reasons."""
    found = preview(experiment("output=new", "reuse=old", *overrides, yaml=YAML))
    series = {point.series for point in found.plan.points if point.id in found.awaited}
    return series, "; ".join(found.reuse.declined)


def test_a_reused_row_keeps_its_measurement_and_joins_the_new_run(old):
    Path("mine.py").write_text("# edited")
    new = started("output=new", "reuse=old", "tag=second", yaml=YAML)
    rows = load(measured(new, ms=9.0, host="node2").root).to_pylist()
    assert {(r["series"], r["ms"], r["host"], r["job_id"], r["reused_from"]) for r in rows} == {
        ("hyena/quick", 1, "node1", "7", old.read_plan().run_id),
        ("mine", 9, "node2", None, None),
        ("other", 1, "node1", "7", old.read_plan().run_id),
    }
    ours = {(r["run_id"], r["run_name"], r["tag"], r["code_hash"]) for r in rows}
    assert ours == {(new.plan.run_id, "new", "second", new.plan.code_hash)}
    assert rows[-1]["parameters"] == 5

    third = started("output=third", "reuse=new", yaml=YAML)
    assert {row["reused_from"] for row in third.reuse.rows} == {
        rows[0]["reused_from"],
        new.plan.run_id,
    }


@pytest.mark.parametrize(
    ("override", "series", "reason"),
    [
        ("measure.budget_s=77", set(), ""),
        (THIRD, {"third"}, ""),
        ("+workloads.mine.module.width=3", {"mine"}, ""),
        ("+workloads.mine.reference._target_=helper.Exact", {"mine"}, "the reference of"),
        ("chains.quick=[native_cufft,torch_fft]", {"hyena/quick"}, "chains.quick"),
        ("measure.cache=cold", ALL, "measure.cache"),
    ],
)
def test_only_what_a_setting_touches_is_measured_again(old, override, series, reason):
    found, reasons = to_measure(override)
    assert found == series and reason in reasons


@pytest.mark.parametrize("name", ["helper.py", "einsum.py"])
def test_an_edit_of_what_a_layer_imports_is_an_edit_of_the_layer(old, name):
    Path(name).write_text("# new")
    assert to_measure() == ({"mine"}, f"the code has changed ({name})")
    with pytest.raises(InputError, match=rf"changed \({name}\).*reuse={old.root}"):
        started(yaml=YAML)


@pytest.mark.parametrize(
    ("package", "series"), [("nvidia-cudnn-cu13", ALL), ("fla-core", {"mine", "other"})]
)
def test_an_upgraded_package_rules_out_the_rows_that_may_have_used_it(old, package, series):
    plan = old.read_plan()
    assert plan.packages["pytest"] == pytest.__version__
    old.write_plan(replace(plan, packages={package: "0.0.1"}))
    assert to_measure() == (series, f"the version of {package} has changed")


def test_a_file_that_has_given_way_to_an_installed_package_is_an_edit(no_workers):
    yaml = "workloads: {mine: {function: jinja2.f}}\nparams: {resolution: 4}\noutput: old"
    Path("jinja2.py").touch()
    measured(started(yaml=yaml))
    Path("jinja2.py").unlink()
    found = preview(experiment("output=new", "reuse=old", yaml=yaml))
    assert list(found.reuse.declined) == ["the code has changed (jinja2.py)"]


def test_nothing_is_reused_from_another_sweep_device_or_partition(old):
    plan = old.read_plan()
    old.write_plan(replace(plan, device=replace(plan.device, name="CPU (older)")))
    assert to_measure()[0] == ALL
    old.write_plan(replace(plan, cluster=replace(plan.cluster, partition="h100")))
    assert to_measure() == (ALL, "cluster.partition was h100 and is now unset")
    (old.code / "sweep/__main__.py").write_text("# another version")
    old.write_plan(plan)
    assert to_measure() == (ALL, "its frozen code was edited or removed")
    old.write_plan(replace(plan, code_hash=digest(frozen_code(old))))
    assert to_measure() == (ALL, "sweep's own code has changed")


@pytest.mark.parametrize("columns", [{"status": "mismatch"}, {"backend": "a_fallback"}])
def test_a_failure_or_a_fallback_is_measured_again(old, columns):
    measured(resume(old, ["ok"]), **columns)
    assert to_measure()[0] == ALL


def test_the_command_says_what_it_reuses_also_from_a_run_without_its_rows(old, capsys):
    shutil.rmtree(old.rows)
    assert main(["plan", "+experiment=mine", "output=new", "reuse=old"]) == 0
    assert "Reusing 6 rows" in capsys.readouterr().out
    assert main(["+experiment=mine", "output=new", "reuse=old"]) == 0
    assert f"Reusing 6 rows of {old.root}.\nNothing to measure" in capsys.readouterr().out


@pytest.mark.parametrize(("source", "message"), [("absent", "not a run"), ("new", "the output")])
def test_a_source_that_is_no_other_run_is_refused(no_workers, source, message):
    with pytest.raises(InputError, match=f"reuse: .*{message}"):
        started("+experiment=fp8_gemm_smoke", "output=new", f"reuse={source}", yaml=None)
    assert not Path("new").exists()


def test_a_series_from_a_new_file_extends_the_run(old):
    longer = started(THIRD, yaml=YAML)
    assert len(longer.awaited) == 2 and (old.code / "third.py").exists()
    hashes = load(measured(longer).root)["code_hash"].unique().to_pylist()
    assert hashes == [digest(frozen_code(old))]
    assert resume(old, ()).launch is None
