import re
import shlex

import pytest

from support.planning import points
from sweep.cli.main import main


def test_what_it_writes_runs_by_the_command_that_it_prints(sweep):
    command = sweep("new", "my-mixer").stdout.rpartition(": sweep ")[2]
    out = sweep(*shlex.split(command), "max_seq_len=256", "output=run").stdout

    rows = {row["series"]: row for row in sweep.results("run")}
    assert {row["status"] for row in rows.values()} == {"ok"}
    assert rows.keys() == {"ours", "hyena/auto", "attention/auto", "mamba/auto"}
    assert rows["ours"]["checked"] == "full"
    assert not {"no_mixing", "mixes_batch"} & {one["kind"] for one in rows["ours"]["warnings"]}
    assert "differ in causality" not in out
    assert re.search(r"\nours +256 .* [1-9][.\d]* KiB ", out)


@pytest.mark.parametrize("name", ["test", "torch", "hyena", "null", "my_layer"])
def test_a_name_that_means_something_else_still_gives_an_experiment(workdir, name):
    assert main(["new", name]) == 0
    [layer] = workdir.glob("*.py")
    assert layer.name == f"{name.removesuffix('_layer')}_layer.py"
    planned = points(f"+experiment={name}")
    assert {module for point in planned for module in point.top_modules} == {layer.stem}


@pytest.mark.parametrize(
    "file", ["sweeps/mine.yaml", "sweeps/mine.yml", "mine_layer.py", "mine_layer/a.py", "sweeps"]
)
def test_it_overwrites_and_hides_nothing(workdir, capsys, file):
    (workdir / file).parent.mkdir(exist_ok=True)
    (workdir / file).write_text("hers")
    before = set(workdir.rglob("*"))
    assert main(["new", "mine"]) != 0
    assert "exists" in capsys.readouterr().err
    assert set(workdir.rglob("*")) == before and (workdir / file).read_text() == "hers"


@pytest.mark.parametrize("name", ["reach_hidden8", "../up", "2d", "a b", "mine.yaml", ""])
def test_a_name_that_is_taken_or_unfit_is_refused(workdir, name):
    assert main(["new", name]) == 2
    assert list(workdir.iterdir()) == []
