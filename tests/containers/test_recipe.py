"""The pins, the steps, and the name that they give the image."""

import re
import shutil
import subprocess
from dataclasses import replace
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from sweep.core.cluster import Cluster
from sweep.core.errors import InputError
from sweep.core.resources import bundled
from sweep.launch.slurm.recipe import image_path, parse_pins, read_recipe

CONTAINERS = bundled("containers")
PINS = read_recipe(Cluster(), CONTAINERS).pins
GB200 = Cluster(device="gb200", image="auto", image_dir="/images")


def name(cluster=GB200, containers=CONTAINERS, machine="aarch64"):
    return image_path(cluster, read_recipe(cluster, containers), machine)


def test_the_name_follows_machine_base_pins_steps_and_pip(tmp_path):
    names = [name(), name(replace(GB200, pip=["timm"])), name(machine="x86_64")]
    names.append(name(replace(GB200, device="cpu")))
    for line in ("BASE_IMAGE=ubuntu", "TORCH=2.13.0"):
        (tmp_path / "site.env").write_text(line)
        names.append(name(replace(GB200, pins=str(tmp_path / "site.env"))))
    edited = shutil.copytree(CONTAINERS, tmp_path / "containers")
    for step in ("build.sh", "verify.py"):
        (edited / step).write_text("another step")
        names.append(name(containers=edited))
    assert len(set(names)) == len(names)


def test_the_name_does_not_follow_a_comment_or_the_account(tmp_path):
    edited = shutil.copytree(CONTAINERS, tmp_path / "containers")
    with (edited / "pins.env").open("a") as pins:
        pins.write("# it's a comment\n")
    assert name(replace(GB200, account="A"), edited) == name()


def test_the_shell_reads_the_pins_as_python_does():
    script = 'source "$1"; for name in "${@:2}"; do echo ${!name}; done'
    command = ["bash", "-fc", script, "bash", CONTAINERS / "pins.env", *PINS]
    assert subprocess.check_output(command, text=True).splitlines() == list(PINS.values())


def test_a_sites_pins_may_come_from_windows_and_name_a_file(tmp_path):
    (tmp_path / "site.env").write_bytes(b"\xef\xbb\xbfBASE_IMAGE=base.sqsh  # ours\r\nA='$b'\r\n")
    recipe = read_recipe(Cluster(pins=str(tmp_path / "site.env")), CONTAINERS)
    assert recipe.base == str(tmp_path / "base.sqsh")
    assert parse_pins(recipe.pins_text()) == recipe.pins == PINS | recipe.pins
    assert recipe.pins["A"] == "$b"


def test_a_line_that_is_no_pin_is_named(tmp_path):
    (tmp_path / "site.env").write_text("GPU_PACKAGES=einops ninja")
    with pytest.raises(InputError, match=r"site\.env: 'ninja' is not NAME=value"):
        read_recipe(Cluster(pins=str(tmp_path / "site.env")), CONTAINERS)


def test_the_pins_meet_each_of_the_products_requirements():
    pinned = dict(pin.split("==") for pin in PINS["SWEEP_PACKAGES"].split())
    pinned["torch"] = PINS["TORCH"]
    for requirement in map(Requirement, metadata.requires("seqsweep")):
        if requirement.marker is None:
            assert pinned[requirement.name.lower()] in requirement.specifier


def test_the_base_images_cuda_is_torchs():
    major, minor = re.search(r"cuda:(\d+)\.(\d+)", PINS["BASE_IMAGE"]).groups()
    assert PINS["TORCH_BUILD"] == f"cu{major}{minor}"


def test_the_dockerfile_only_runs_the_shared_steps():
    text = re.sub(r"(?m)^#.*|\\\n", "", (CONTAINERS / "Dockerfile").read_text())
    (step,) = re.findall(r"(?m)^RUN .*", text)
    assert "containers/build.sh" in step
    assert "--mount=type=secret,id=index_token" in step
    assert not re.search(r"pip |apt|nvcr|==", text)
