"""Files written for Hydra's submitit launcher."""

import textwrap
from pathlib import Path

import pytest

from sweep.core.cluster import Cluster
from sweep.core.errors import InputError
from sweep.planning.compose import compose
from sweep.planning.experiment import read_cluster
from sweep.planning.submitit_launcher import refuse_launcher_file, translate
from sweep.planning.yaml_file import read_yaml

pytestmark = pytest.mark.usefixtures("workdir")

FILE = Path("configs/cluster/ours.yaml")
SETTINGS = """\
timeout_min: 120
partition: batch
gpus_per_node: 4
tasks_per_node: 4
cpus_per_task: 10
mem_gb: 200
nodes: 1
qos: null
array_parallelism: 2
additional_parameters: {account: research, exclusive: true, mail-type: FAIL, job-name: mine}
setup: [module load cuda/13.0, 'export A=\\${B}']
"""
OF_HYDRA = "submitit_folder: ${hydra.sweep.dir}/.submitit/%j\nname: ${hydra.job.name}\n"
EQUIVALENT = Cluster(
    "slurm",
    partition="batch",
    account="research",
    time=120,
    gpus_per_job=4,
    max_jobs=2,
    sbatch_args=("--cpus-per-task=40", "--mem=200G", "--exclusive", "--mail-type=FAIL"),
    setup=("module load cuda/13.0", "export A=${B}"),
)


def cluster_of(text):
    FILE.parent.mkdir(parents=True, exist_ok=True)
    FILE.write_text(text)
    return read_cluster(compose(["cluster=ours"]))


@pytest.mark.parametrize("as_text", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        f"defaults: [submitit_slurm]\n{SETTINGS}{OF_HYDRA}",
        "# @package _global_\ndefaults:\n  - override /hydra/launcher: submitit_slurm\n"
        f"hydra:\n  launcher:\n{textwrap.indent(SETTINGS + OF_HYDRA, '    ')}",
    ],
)
def test_the_answer_to_a_launcher_file_can_be_saved_and_means_the_same(text, as_text):
    (path := Path("ours.yaml")).write_text(text)
    with pytest.raises(InputError, match=r"^ours\.yaml: .*cluster=ours") as caught:
        refuse_launcher_file(path, read_yaml(path, as_text=as_text))
    answer = str(caught.value).partition("\n\n")[2]
    assert answer.splitlines()[0].endswith("nodes, submitit_folder, name, job_name")
    assert cluster_of(answer) == EQUIVALENT


@pytest.mark.parametrize("text", [SETTINGS, f"launcher:\n{textwrap.indent(SETTINGS, '  ')}"])
def test_a_launcher_file_given_as_the_cluster_is_named_and_answered(text):
    with pytest.raises(InputError, match=f"^{FILE}: .*submitit") as caught:
        cluster_of(text)
    assert cluster_of(str(caught.value).partition("\n\n")[2]) == EQUIVALENT


@pytest.mark.parametrize("variable", ["${HOME}", "${cores:-4}"])
def test_a_shell_variable_that_hydra_would_take_names_the_cluster_file(variable):
    with pytest.raises(InputError, match=rf"^{FILE}: cluster\.setup\[1\]: .*as \$NAME or"):
        cluster_of(f"setup: [module purge, 'export A={variable}']")


def test_one_of_its_keys_on_the_command_line_is_answered_too():
    with pytest.raises(InputError, match=r"(?s)^command line: cluster\.timeout_min: .*\ntime: 30"):
        read_cluster(compose(["cluster=slurm", "cluster.timeout_min=30"]))


@pytest.mark.parametrize(
    ("launcher", "cluster"),
    [
        ({"gres": "gpu:2"}, {"gpus_per_job": 2}),
        ({"gres": "gpu:h100:2"}, {"gpus_per_job": 2, "sbatch_args": ["--gres=gpu:h100:2"]}),
        ({"gpus_per_node": 0, "mem_gb": 0.5}, {"gpus_per_job": 0, "sbatch_args": ["--mem=512M"]}),
        ({"gpus_per_task": 1, "tasks_per_node": 8}, {"gpus_per_job": 8}),
        (
            {"gpus_per_node": 2, "tasks_per_node": "${.gpus_per_node}", "cpus_per_task": 3},
            {"gpus_per_job": 2, "sbatch_args": ["--cpus-per-task=6"]},
        ),
        ({"additional_parameters": {"container-image": "a.sqsh"}}, {"image": "a.sqsh"}),
        ({"additional_parameters": {"exclusive": ""}}, {"sbatch_args": ["--exclusive"]}),
        ({"defaults": ["submitit_local"], "timeout_min": 5}, {"launcher": "local"}),
    ],
)
def test_each_way_to_ask_for_resources_has_its_equivalent(launcher, cluster):
    assert translate(launcher)[0] == {"launcher": "slurm"} | cluster


def test_sweeps_own_files_are_not_taken_for_the_launchers():
    experiment = {"workloads": {"hyena": "auto"}, "exclude": [], "hydra": {"run": {}}}
    for content in (experiment, {"partition": "a", "setup": ["true"], "defaults": ["slurm"]}):
        assert refuse_launcher_file(FILE, content) is None
