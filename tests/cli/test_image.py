"""`sweep image`, on a real Slurm."""

import platform
import shutil

from support.command import wait_until

SITE = ["cluster=slurm", "cluster.device=cpu"]


def test_a_build_is_constrained_checked_and_done_once(stand_in):
    pins = {
        "GPU_PACKAGES": "no-such-package==1 einops==1",
        "BARE_PACKAGES": "no-such-package==2 mamba-ssm==1",
        "OPTIONAL_PACKAGES": "no-such-package==3 extra==1",
    }
    arguments = ["image", *SITE, *stand_in.own_image(**pins), "cluster.pip=[mine]"]

    assert stand_in(*arguments, "wait=true").stdout.splitlines()[-4:] == [
        "The image is built, and has passed its checks.",
        "no-such-package==1 did not install.",
        "no-such-package==2 did not install.",
        "the optional no-such-package==3 is left out.",
    ]

    (image,) = stand_in.images()
    log = image.with_suffix(".log").read_text().splitlines()
    torch, *later = [line for line in log if "pip install" in line]
    assert "torch==" in torch
    assert all(line.endswith("with [/opt/sweep/constraints.txt]") for line in later)
    assert " einops==1 " in later[1]
    assert "--no-deps --no-build-isolation mamba-ssm==1" in later[2]
    assert "--no-deps extra==1" in later[3]
    assert " mine " in later[4]
    assert f"sweep-cpu-{platform.machine()}-" in image.name
    assert "Compiling with MAX_JOBS=1" in log  # The image leaves no room for more.
    # On a GPU, a check that missed the image's binaries would cost the optional packages.
    checks = {line for line in log if line.startswith("verifying")}
    assert checks == {"verifying the kernels in [/opt/sweep/kernels]"}
    assert "The image exists" in stand_in(*arguments).stdout


def test_a_python_that_the_distribution_lacks_is_fetched_without_the_private_index(stand_in):
    index = "cluster.index_url=https://index.test/simple"
    stand_in("image", *SITE, *stand_in.own_image(PYTHON="3.12", UV="1.2"), index, "wait=true")

    log = stand_in.images()[0].with_suffix(".log").read_text()
    assert "uv==1.2 from []" in log
    assert "uv venv --managed-python --python 3.12 /opt/sweep/venv" in log


def test_a_package_that_moves_torch_fails_the_build(stand_in):
    arguments = ["image", *SITE, *stand_in.own_image(), "cluster.pip=[moves-torch]", "wait=true"]
    assert "torch is 9.0, but the pin is" in stand_in(*arguments, status=1).stderr
    assert stand_in.images() == []


def test_a_cancelled_build_leaves_no_image(containers):
    login = containers
    arguments = ["image", *SITE, *login.own_image(), "cluster.pip=[takes-for-ever==0+test]"]
    waiting = login.start(*arguments, "wait=true")
    wait_until(
        lambda: any("==== torch" in log.read_text() for log in login.cwd.glob("*/*.log")), 600
    )
    assert "is already building" in login(*arguments).stdout

    login.slurm("scancel", *login.slurm.jobs("image"))

    assert "was cancelled" in waiting.communicate()[1]
    assert waiting.returncode == 1
    assert login.images() == []


def test_an_export_that_fails_in_silence_leaves_no_image(stand_in):
    srun = stand_in.cwd / "bin/srun"
    skip = 'case "$*" in *--container-save*) exit 0 ;; esac\n'
    srun.write_text(srun.read_text().replace("exec", f"{skip}exec"))
    printed = stand_in("image", *SITE, *stand_in.own_image(), "wait=true", status=1).stderr
    assert "failed its checks" in printed
    assert stand_in.images() == []


def test_a_node_of_another_architecture_builds_no_image(stand_in):
    """As where the nodes are powered down, so that Slurm cannot tell theirs."""
    claim = f'{shutil.which("scontrol")} "$@" | sed "s/Arch=[^ ]*/Arch=s390x/"'
    stand_in.program("scontrol", f"#!/bin/sh\n{claim}\n")
    printed = stand_in("image", *SITE, *stand_in.own_image(), "wait=true", status=1).stderr
    assert "The image is for s390x, but job" in printed
    assert stand_in.images() == []


def test_a_machine_without_slurm_is_pointed_to_docker(sweep):
    assert "containers/Dockerfile" in sweep("image", status=2).stderr
