from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from support.planning import experiment, points
from sweep.planning.compose import compose

pytestmark = pytest.mark.usefixtures("workdir")

PLAIN = "workloads:\n  hyena: auto\nparams:\n  resolution: 16\n  hidden_dim: 8\n"


def axis(name, *overrides):
    return [point.params[name] for point in points(*overrides, yaml=PLAIN)]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("params.hidden_dim=4", [4]),
        ("params.hidden_dim=8,64", [8, 64]),
        ("params.hidden_dim=[8,64]", [8, 64]),
        ("params.hidden_dim=range(8,25,8)", [8, 16, 24]),
        ("params.hidden_dim=4..16,1K", [4, 8, 16, 1024]),
        ("params.hidden_dim=2^5", [32]),
        ("~params.hidden_dim", [64]),
    ],
)
def test_overrides_set_values_and_axes(override, expected):
    assert axis("hidden_dim", override) == expected


@pytest.mark.parametrize("prefix", ["", "+", "++"])
def test_a_key_that_the_file_lacks_can_be_set(prefix):
    assert axis("dtype", f"{prefix}params.dtype=fp16,BF16") == ["fp16", "bf16"]


@pytest.mark.parametrize("name", ["007", "1e3", "true", "résultats d'été", "a b", "x$y"])
def test_an_output_stays_as_typed(name, workdir):
    assert experiment(f"output={name}", yaml=PLAIN).run.root == workdir / name


def test_a_tilde_in_output_is_the_home_folder(monkeypatch, workdir):
    monkeypatch.setenv("HOME", str(workdir / "home"))
    assert experiment("output=~/r", yaml=PLAIN).run.root == workdir / "home" / "r"


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.encode("utf-16"),
        b"# @package _global_\n" + PLAIN.encode(),
        b"workloads: {hyena: auto}\ncases: {a: &a {hidden_dim: 8, resolution: 16}, b: {<<: *a}}",
    ],
    ids=["bom", "crlf", "utf16", "header", "anchors"],
)
def test_files_as_people_save_them_give_the_same_point(content):
    assert points(yaml=content)[0].id == points(yaml=PLAIN)[0].id


def test_cluster_settings_are_not_read_as_yaml_numbers():
    section = "cluster: {time: 4:30:00, account: 007, partition: no, qos: 1.10}"
    cluster = experiment(yaml=PLAIN + section).plan.cluster
    assert (cluster.time, cluster.account, cluster.partition) == (270, "007", "no")
    assert cluster.qos == "1.10"


def test_the_working_directory_comes_before_the_bundled_experiments():
    Path("sweeps").mkdir()
    Path("sweeps/reach_hidden8.yml").write_text(PLAIN)
    assert len(points("+experiment=reach_hidden8")) == 1


def test_a_path_is_an_experiment():
    Path("my sweep.v2.YAML").write_text(PLAIN)
    assert experiment("+experiment=my sweep.v2.YAML").plan.experiment == "my sweep.v2"


def test_an_experiment_can_build_on_another():
    found = points(yaml="defaults: [reach_hidden8, _self_]\nparams: {hidden_dim: 16}")
    assert len(found) == 105
    assert {point.params["hidden_dim"] for point in found} == {16}


def test_the_command_line_beats_the_experiment_which_beats_the_environment():
    assert experiment(yaml=PLAIN).plan.cluster.launcher == "local"
    assert experiment(yaml=PLAIN + "cluster: gb200").plan.device.name == "NVIDIA GB200"
    assert experiment("cluster=local", yaml=PLAIN + "cluster: gb200").plan.device.kind == "cpu"


def test_the_users_own_cluster_file_is_found():
    Path("configs/cluster").mkdir(parents=True)
    Path("configs/cluster/site.yaml").write_text("partition: on\ndevice: h100\n")
    plan = experiment("cluster=site", "cluster.max_jobs=3", yaml=PLAIN).plan
    assert (plan.cluster.launcher, plan.cluster.partition, plan.cluster.max_jobs) == (
        "slurm",
        "on",
        3,
    )


def test_the_default_budget_is_small_on_a_cpu_and_covers_the_longest_attention_on_a_cluster():
    assert experiment(yaml=PLAIN).plan.measure.budget_s < 5
    assert experiment("cluster=gb200", yaml=PLAIN).plan.measure.budget_s > 270
    assert experiment("measure.budget_s=0.5", yaml=PLAIN).plan.measure.budget_s == 0.5


def test_a_gate_is_read_with_typed_conditions():
    gate = "gates: {g: {column: ms, where: {seq_len: 1K..2K, dtype: BF16}, max: 2}}"
    [read] = experiment(yaml=PLAIN + gate).plan.gates
    assert (read.series, read.max, read.min) == ([], 2.0, None)
    assert read.where == {"seq_len": [1024, 2048], "dtype": ["bf16"]}


@pytest.mark.parametrize("form", ["range(1,3001)", "{}", "[{}]"])
def test_a_long_list_never_reaches_hydras_parser_and_is_a_list_all_the_same(form, monkeypatch):
    parse, lengths = OverridesParser.parse_rule, []
    monkeypatch.setattr(
        OverridesParser, "parse_rule", lambda *a: lengths.append(len(a[1])) or parse(*a)
    )
    numbers = list(range(1, 3001))
    written = form.format(",".join(map(str, numbers)))
    config = compose([f"params.batch_size={written}", "_copy=${params.batch_size}"])
    assert max(lengths) < 100
    assert config.values["params"]["batch_size"] == config.values["_copy"] == numbers
