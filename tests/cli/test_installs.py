import shlex

import pytest

from support.rows import point, row, write_run
from sweep.backends import FAMILIES, choose_backend
from sweep.cli.installs import describe_installs
from sweep.cli.main import main
from sweep.cli.summary import summarise
from sweep.control.finish import Finished
from sweep.core.device import CARDS
from sweep.results.collate import collate

COMMANDS = sorted({b.install for family in FAMILIES.values() for b in family.backends if b.install})


@pytest.mark.parametrize(("card", "times"), [("h100", 1), ("cpu", 0)])
def test_a_plan_gives_a_command_once_and_not_on_a_cpu(workdir, monkeypatch, capsys, card, times):
    monkeypatch.setattr("sweep.planning.forecast._is_installed", lambda module: False)
    assert main(["plan", "+experiment=mamba_reach", f"cluster.device={card}"]) == 0
    out = capsys.readouterr().out
    assert out.count("is not installed") > 1 and out.count("mamba-ssm==") == times


def test_a_run_gives_a_command_once_for_all_its_points(workdir, monkeypatch, capsys):
    (workdir / "broken").mkdir()
    (workdir / "broken/nvsubquadratic.py").write_text("raise ImportError('half installed')")
    (workdir / "peer.yaml").write_text("{workloads: {hyena: nvsubq}, params: {resolution: 32..64}}")
    monkeypatch.setenv("PYTHONPATH", str(workdir / "broken"))
    monkeypatch.setattr("sweep.planning.forecast._is_installed", lambda module: False)
    assert main(["+experiment=peer.yaml"]) == 0
    out = capsys.readouterr().out
    assert out.count("half installed") == 2 and out.count("pip install") == 1


def test_the_summary_leaves_out_a_command_that_the_plan_gave(workdir):
    planned = [point("hyena/nvsubq", length) for length in (32, 64)]
    choice = choose_backend(
        "hyena", "nvsubq", planned[0].params, CARDS["cpu"].device, lambda _: "x"
    )
    run = write_run(workdir, planned, [row(one, None, **choice.columns()) for one in planned])
    plan, finished = run.read_plan(), Finished(collate([workdir]), [], run.report)
    command = FAMILIES["hyena"]["nvsubq"].install
    assert summarise(plan, finished).count(command) == 1
    assert "install" not in summarise(plan, finished, advised=[command])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_is_broken_into_lines_that_a_shell_joins(monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "60")
    _, *lines = describe_installs({command: "it"})[0].splitlines()
    assert max(map(len, lines)) <= 60 and all(line.endswith(" \\") for line in lines[:-1])
    assert shlex.split("\n".join(lines).replace("\\\n", "")) == shlex.split(command)
