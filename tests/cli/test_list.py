import pytest

from sweep.backends import FAMILIES
from sweep.cli.main import main
from sweep.planning import search
from sweep.workloads.catalog import SPECS


@pytest.fixture
def listed(workdir, capsys):
    (workdir / "sweeps").mkdir()

    def run(*name):
        assert main(["list", *name]) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("own", [0, 3, 60])
@pytest.mark.parametrize(("columns", "widest"), [("80", 80), ("300", 100), ("", 100)])
def test_it_names_everything_on_one_screen(listed, workdir, monkeypatch, own, columns, widest):
    monkeypatch.setenv("COLUMNS", columns)
    for number in range(own):
        (workdir / f"sweeps/mine{number}.yaml").write_text(f"description: {'long ' * 50}")
    out = listed()
    assert len(out.splitlines()) <= 40 and max(map(len, out.splitlines())) <= widest
    names = {*SPECS, *search.options("experiment"), *search.options("cluster")}
    assert names <= set(out.replace(",", " ").split())


def test_the_users_files_come_first_and_a_broken_one_says_so(listed, workdir):
    (workdir / "sweeps/mine.yaml").write_text('description: "My own ~ sweep\\e[2J" # \x1b')
    (workdir / "sweeps/good.yaml").write_text('description: "My own ~ sweep\\e[2J"')
    out = listed()
    assert out.index("My own ~ sweep") < out.index("cannot be read") < out.index("How far each")
    assert "cannot be read" in listed("mine")
    assert "\x1b" not in out + listed("mine")


@pytest.mark.parametrize("name", SPECS)
def test_a_workload_has_its_parameters_backends_and_limits(listed, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "80")
    out = listed(name).partition(f"Experiment {name}")[0]
    family, words = FAMILIES[name], " ".join(out.split())
    assert max(map(len, out.splitlines())) <= 80
    for entry in (*(one.name for one in SPECS[name].parameters), *family.names, *family.chains):
        assert f"\n  {entry} " in out
    assert all(limit.reason in words for backend in family.backends for limit in backend.limits)


def test_an_experiment_or_a_cluster_is_shown_as_written_with_its_command(listed):
    out = listed("reach_hidden8")
    assert "resolution: 16..16M" in out and "sweep +experiment=reach_hidden8" in out
    out = listed("gb200")
    assert "max_jobs: 8" in out and "sweep doctor cluster=gb200" in out


def test_a_name_of_two_things_shows_both(listed):
    out = listed("fp8_gemm")
    assert "Workload fp8_gemm" in out and "Experiment fp8_gemm" in out


@pytest.mark.parametrize(
    ("name", "hint"),
    [("hyna", "Did you mean hyena?"), ("gb20", "Did you mean gb200?"), ("fa4", "for: attention.")],
)
def test_an_unknown_name_gets_a_hint(workdir, capsys, name, hint):
    assert main(["list", name]) == 2
    assert hint in capsys.readouterr().err
