"""`sweep doctor`"""

import re

import pytest

from sweep.cli.main import main
from sweep.core.device import CARDS


def verdicts(printed):
    lines = [re.split(r"\s{2,}", line) for line in printed.splitlines()]
    return {line[1]: line[0] for line in lines if len(line) == 3}


def test_a_sound_machine_has_no_fault(sweep):
    printed = sweep("doctor").stdout
    assert verdicts(printed)["torch"] == "ok"
    assert "Found no fault" in printed


@pytest.mark.parametrize(("card", "has_fa4"), [("h100", True), ("a100", False)])
def test_each_install_command_is_printed_once_if_the_card_can_use_it(
    workdir, monkeypatch, capsys, card, has_fa4
):
    monkeypatch.setattr("sweep.launch.local.LocalLauncher.device", CARDS[card].device)
    monkeypatch.setattr("sweep.planning.forecast._is_installed", lambda name: "nvsubq" in name)
    main(["doctor"])
    printed = capsys.readouterr().out
    assert printed.count("--no-deps subquadratic-ops") == 1
    assert "To install fftconv/subq_ops_fused, fftconv/subq_ops," in printed
    assert "To install attention/fa2:" in printed
    assert ("flash-attn-4" in printed) == has_fa4
    assert "nvsubquadratic" not in printed


def test_a_sound_site_only_lacks_its_image(stand_in):
    printed = stand_in("doctor", "cluster=gb200", "cluster.device=h100", "cluster.account=A").stdout
    found = verdicts(printed)
    assert (found["Slurm"], found["pyxis"], found["image"]) == ("ok", "ok", "note")
    assert "the last job needs no GPU" in printed
    assert stand_in.slurm.jobs() == []
    assert not (stand_in.cwd / "cache").exists()


def test_one_fault_hides_no_other(login):
    settings = ["cluster.partition=nowhere", "cluster.mounts=[/absent]", "cluster.wheel_dir=none"]
    token = ["cluster.index_url=https://index.test/simple", "cluster.token_file=none"]
    printed = login("doctor", "cluster=gb200", *settings, *token, status=1).stdout
    faults = [subject for subject, verdict in verdicts(printed).items() if verdict == "fault"]
    assert faults == ["Slurm", "pyxis", "mounts", "image", "wheels"]
    assert "invalid partition" in printed
