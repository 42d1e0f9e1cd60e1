"""Files that were written for Hydra's own runner."""

import shlex

import pytest

from support.planning import points
from sweep.core.errors import InputError

pytestmark = pytest.mark.usefixtures("workdir")

BASE = "workloads: {attention: sdpa}\n"


def refusal(yaml):
    with pytest.raises(InputError, match=r"^sweeps/mine\.yaml: ") as raised:
        points(yaml=BASE + yaml)
    return str(raised.value)


@pytest.mark.parametrize(
    "block",
    [
        "hydra: {sweeper: {params: {params.hidden_dim: '4,8,16', +params.resolution: 4}}}",
        "hydra.sweeper.params: {params.hidden_dim: [4, 8, 16], params.resolution: 4}",
        "hydra.sweeper.grid_params: {params.hidden_dim: [4, 8, 16], params.resolution: 4}",
    ],
)
def test_a_sweepers_parameters_are_answered_with_what_to_write(block):
    message = refusal(block)
    in_a_file = points(yaml=BASE + message.partition("write:")[2])
    assert [point.params["hidden_dim"] for point in in_a_file] == [4, 8, 16]
    overrides = shlex.split(message.partition("and add ")[2].partition(" to the command")[0])
    assert points(*overrides, yaml=BASE) == in_a_file


@pytest.mark.parametrize(
    ("yaml", "said"),
    [
        ("hydra: {sweeper: {params: {params.batch_size: 'range(1,5)'}}}", "add 'params.batch_s"),
        ("hydra: {sweeper: {list_params: {params.batch_size: [1, 2]}}}", "list_params: sweep has"),
        ("defaults: [{override /hydra/sweeper: optuna}]", "A list in `params` is an axis"),
        ("hydra: {launcher: {timeout_min: 30, gpus_per_node: 4}}", "gpus_per_job: 4"),
        ("defaults: [{override /hydra/launcher: submitit_slurm}]", "launcher: slurm"),
    ],
)
def test_what_would_change_the_points_or_their_place_is_refused(yaml, said):
    assert said in refusal(yaml)


@pytest.mark.parametrize(
    "yaml",
    [
        "hydra: {run: {dir: out}, mode: MULTIRUN}",
        "defaults: [_self_, {override hydra/job_logging: colorlog}]",
        "defaults: [{override /hydra/launcher: joblib}]",
    ],
)
def test_other_settings_get_a_note(caplog, yaml):
    assert points("params.resolution=4", yaml=BASE + yaml)
    [note] = caplog.messages
    assert "sweeps/mine.yaml: hydra: " in note and "`output` sets the run folder" in note
