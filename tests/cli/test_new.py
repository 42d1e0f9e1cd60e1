"""`sweep new`. The test of the tutorial runs what it writes."""

import shlex
import sys
from pathlib import Path

import pytest

from support.checkout import clone
from support.planning import points
from support.releases import REPOSITORY
from sweep.cli.main import main


@pytest.fixture(scope="module")
def fresh_clone(tmp_path_factory):
    return clone(tmp_path_factory.mktemp("clone")).parent


@pytest.fixture(autouse=True)
def with_no_name_taken(fresh_clone, monkeypatch):
    """By an earlier `sweep new` in this clone."""
    monkeypatch.setattr("sweep.planning.search.bundled", fresh_clone.joinpath)
    monkeypatch.setattr(sys, "path", [one for one in sys.path if Path(one) != REPOSITORY])


def test_the_command_that_it_prints_measures_the_layer_and_the_three_mixers(workdir, capsys):
    assert main(["new", "my-mixer"]) == 0
    planned = points(*shlex.split(capsys.readouterr().out.rpartition(": sweep ")[2]))
    assert {one.series for one in planned} == {"ours", "hyena/auto", "attention/auto", "mamba/auto"}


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
