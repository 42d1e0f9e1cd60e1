"""What an earlier release wrote still opens, and what it offered is still there."""

import inspect
import json
import operator
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import sweep
from support.planning import points
from sweep.backends import FAMILIES
from sweep.cli.main import main
from sweep.control.rerun import rerun
from sweep.core import records
from sweep.core.run_folder import RunFolder
from sweep.ops import build
from sweep.planning.cluster import parse_cluster
from sweep.workloads.catalog import SPECS
from sweep.workloads.spec import Parameter

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, workdir):
    """A copy of its folder as the working directory. Gives its public names."""
    shutil.copytree(request.param, workdir, dirs_exist_ok=True)
    return json.loads(Path("surface.json").read_text())


@pytest.fixture
def written(release):
    return pq.read_table("run/results.parquet")


@pytest.fixture
def printed(capsys):
    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("source", ["run", "run/results.parquet", "run/rows"])
def test_its_rows_load_with_every_column_and_value(written, caplog, source):
    rows = [row for row in written.to_pylist() if source != "run/rows" or row["attempt"]]
    loaded = sweep.load(source).select(written.schema.names)
    assert loaded.schema.types == written.schema.types
    assert sorted(loaded.to_pylist(), key=str) == sorted(rows, key=str)
    assert not caplog.messages


def test_its_run_is_collated_and_counted(written, printed):
    assert f"{len(written)} rows" in printed("collate", "run", "-o", "rows.csv")
    counts = json.loads(printed("status", "run", "--json"))["counts"]
    assert +Counter(counts) == Counter(written["status"].to_pylist())


def test_its_run_is_reported_with_its_gates(written, printed):
    out = printed("report", "run", "--where", "workload=hyena,module")
    assert "gate accurate: passed" in out and "gate fast: failed" in out
    assert "smooth" in Path("run/report/tables.md").read_text()


def test_its_run_is_the_same_as_its_parquet(written, printed):
    found = json.loads(printed("compare", "run", "run/results.parquet", "--json"))
    assert sum(one["ratio"] == 1 for one in found) == written["status"].to_pylist().count("ok")


def test_its_experiment_gives_the_same_ids_and_defaults(release):
    today = {point.id: point.params for point in points("+experiment=every_key.yaml")}
    then = {p["id"]: p["params"] for p in json.loads(Path("run/plan.json").read_text())["points"]}
    assert today.keys() == then.keys()
    assert all(then[id].items() <= today[id].items() for id in then)


def test_its_records_are_read_with_every_value(release):
    """A field that is added needs a default. None may be removed, renamed or given another form."""
    run = RunFolder.open("run")
    read = {run.plan_file: run.read_plan()}
    for launch in run.read_launches():
        read[run.launch_folder(launch.number) / "launch.json"] = launch
    assert len(read) > 1
    for path, record in read.items():
        then, today = json.loads(path.read_text()), json.loads(records.dumps(record, schema=1))
        assert dict(leaves(then)).items() <= dict(leaves(today)).items(), path


def leaves(value, place=()):
    if not isinstance(value, dict | list):
        yield place, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item, (*place, key))


def test_its_points_are_rerun_in_todays_code_with_todays_parameters(release, monkeypatch):
    spec = SPECS["attention"]
    later = Parameter("later", int, lambda params: params["num_heads"], "")
    monkeypatch.setitem(SPECS, "attention", replace(spec, parameters=[*spec.parameters, later]))
    monkeypatch.setattr("sweep.control.rerun.start", lambda experiment, code: experiment.plan)
    for today in points("+experiment=every_key.yaml"):
        [point] = rerun(RunFolder.open("run"), today.id, trace=False, current=True).points
        assert point.params == today.params


@pytest.mark.parametrize("command", [["resume", "run"], ["rerun", "run", "20ad"]])
def test_without_its_code_it_is_not_measured_with_todays(release, capsys, command):
    assert main(command) == 2
    assert "frozen code was edited or removed" in capsys.readouterr().err


def test_its_functions_take_the_same_arguments(release):
    for name, then in release["functions"].items():
        parameters = inspect.signature(operator.attrgetter(name)(sweep)).parameters.values()
        by_place = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
        today = {str(p.replace(annotation=p.empty)): p for p in parameters}
        assert list(today)[: len(by_place)][: len(then["by_place"])] == then["by_place"], name
        assert set(then["by_name"]) <= today.keys(), name
        added = today.keys() - {*then["by_place"], *then["by_name"]}
        assert all("=" in argument for argument in added), name


def test_its_commands_take_the_same_flags(release, capsys):
    def flags_of(program, *arguments):
        with pytest.raises(SystemExit):
            program([*arguments, "--help"])
        return set(re.findall(r"-[-\w]+", capsys.readouterr().out))

    for command, flags in release["commands"].items():
        assert set(flags) <= flags_of(main, command), command
    assert set(release["build"]) <= flags_of(build.main)


def test_its_backends_chains_and_cluster_keys_are_known(release):
    for workload, names in release["backends"].items():
        assert set(names) <= {*FAMILIES[workload].names, *FAMILIES[workload].chains}
    parse_cluster(dict.fromkeys(json.loads(Path("run/plan.json").read_text())["cluster"]))
