"""`plan --script`, on a host without Slurm."""

import subprocess

import pytest

from sweep.cli.main import main


@pytest.fixture
def plan(workdir, monkeypatch, capsys):
    """The scripts by role, or the message if the exit status is not 0."""

    def scripts(*settings, status=0):
        arguments = ["plan", "+experiment=reach_hidden8", "output=run", *settings, "--script"]
        with monkeypatch.context() as patch:
            patch.setenv("PATH", "")
            patch.setenv("XDG_CACHE_HOME", str(workdir / "cache"))
            patch.setattr("signal.signal", lambda *_: None)
            assert main(arguments) == status
        out, err = capsys.readouterr()
        parts = (part.partition(":") for part in out.split("# ---- ")[1:])
        return err if status else {role: text for role, _, text in parts}

    return scripts


def directives(script):
    return [line.removeprefix("#SBATCH ") for line in script.splitlines() if "#SBATCH" in line]


def test_a_gb200_run_is_a_chain_of_four_jobs(plan, workdir):
    scripts = plan("cluster=gb200", "cluster.account=A")
    assert [script.splitlines()[0].strip() for script in scripts.values()] == [
        "sbatch",
        "sbatch --dependency=afterok:<image>",
        "sbatch --dependency=afterok:<canary>",
        "sbatch --dependency=afterany:<measure>",
    ]
    for role, script in scripts.items():
        assert {"--account=A", "--kill-on-invalid-dep=yes", "--requeue"} < set(directives(script))
        assert not any("container" in line for line in directives(script))
        assert ("--gres=gpu:1" in directives(script)) == (role != "collate")
        assert ("NVIDIA_VISIBLE_DEVICES=all" in script) == (role != "collate")
        assert "--no-container-mount-home" in script
        subprocess.run(["bash", "-n"], input=script.partition("\n")[2], text=True, check=True)
    assert "'--container-image=nvcr.io#nvidia/cuda:" in scripts["image"]
    assert "--array=0-7" in directives(scripts["measure"])
    assert list(workdir.iterdir()) == []


def test_a_container_starts_in_the_users_working_directory_if_a_mount_shows_it(plan, workdir):
    assert f"--container-workdir={workdir}/run\n" in plan("cluster=gb200")["measure"]
    mounted = plan("cluster=gb200", "cluster.mounts=['/other','..:/project:ro']")["measure"]
    assert f"--container-workdir=/project/{workdir.name}\n" in mounted


def test_the_users_flags_for_resources_take_the_place_of_ours(plan):
    flags = "cluster.sbatch_args=[--gpus-per-node=4,--mem-per-gpu=9G,-c 2,--exclusive]"
    scripts = plan("cluster=slurm", flags)
    ours = ("--gres", "--mem=", "--cpus-per-task")
    assert not any(line.startswith(ours) for line in directives(scripts["measure"]))
    assert "--exclusive" in directives(scripts["collate"])
    assert not any("gpu" in line for line in directives(scripts["collate"]) if "/" not in line)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("output='a,b'", "a,b, which holds ','"),
        ("output='a b'", "a b, which holds ' '"),
        ("output='a%j'", "a%j, which holds '%'"),
        ("cluster.mounts=['/a$b']", "pyxis cannot mount /a$b, which holds '$'"),
        ("cluster.image_dir='a,b'", "cluster.image_dir: pyxis cannot mount"),
        ("cluster.sbatch_args=[--job-name=x]", "--job-name would upset"),
        ("cluster.sbatch_args=[-pmain]", "set cluster.partition instead"),
        ("cluster.sbatch_args=[--container-writable]", "go in cluster.srun_args"),
        ("cluster.srun_args=[--container-name=old]", "cluster.image chooses the container"),
    ],
)
def test_what_pyxis_or_slurm_would_misread_is_refused_by_name(plan, setting, message):
    assert message in plan("cluster=gb200", setting, status=2)


@pytest.mark.parametrize("setting", ["cluster.pip=[timm]", "cluster.mounts=[/data]"])
def test_a_setting_that_needs_a_container_is_not_passed_over(plan, setting):
    assert "cluster.image" in plan("cluster=slurm", setting, status=2)
