"""Where `cluster=auto` leads."""

import pytest

from sweep.core.cluster import Cluster
from sweep.launch.choice import with_launcher
from sweep.launch.slurm import detection


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Gives the host a program that prints a text. It starts with none, and no configuration."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(detection, "CONFIG_FILES", [str(tmp_path / "slurm.conf")])
    for name in ("SLURM_CONF", "SLURM_CONF_SERVER"):
        monkeypatch.delenv(name, raising=False)

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


def test_without_slurm_it_is_this_machine(host):
    assert with_launcher(Cluster()).launcher == "local"


def test_slurm_that_is_installed_but_not_configured_is_no_cluster(host):
    host("sbatch", "echo 'sbatch: fatal: Could not establish a configuration source' >&2; exit 1")
    assert with_launcher(Cluster()).launcher == "local"


def test_a_configuration_file_makes_it_slurm_whatever_the_controller_does(host, tmp_path):
    host("sbatch", "exit 1")
    (tmp_path / "slurm.conf").touch()
    assert with_launcher(Cluster()) == Cluster(launcher="slurm")


def test_a_configless_site_whose_controller_hangs_is_still_slurm(host, monkeypatch):
    monkeypatch.setattr(detection, "PATIENCE_S", 0.1)
    host("sbatch", "exec /bin/sleep 60")
    assert with_launcher(Cluster()).launcher == "slurm"


@pytest.mark.parametrize(
    ("settings", "image"),
    [
        ({}, "auto"),
        ({"image": "/x.sqsh"}, "/x.sqsh"),
        ({"python": "/p"}, None),
        ({"device": "cpu"}, None),
    ],
)
def test_pyxis_is_used_unless_the_settings_say_otherwise(host, settings, image):
    host("sbatch", "echo Usage")
    host("srun", "echo ' --container-image=IMAGE'")
    assert with_launcher(Cluster(**settings)).image == image


def test_a_named_launcher_stays(host):
    assert with_launcher(Cluster(launcher="slurm")) == Cluster(launcher="slurm")
