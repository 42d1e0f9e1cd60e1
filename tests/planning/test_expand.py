import subprocess
from collections import Counter

import pytest

from support.planning import experiment, points
from sweep.core.errors import InputError
from sweep.workloads.identity import identity

pytestmark = pytest.mark.usefixtures("workdir")

HYENA = "workloads: {hyena: auto}\nparams: {resolution: 16}\n"


def values(found, name):
    return [point.params[name] for point in found]


@pytest.mark.parametrize(
    ("name", "each", "series"),
    [("reach_hidden8", 35, 3), ("flash_hidden512", 27, 5), ("hyena_vs_peer", 6, 3)],
)
def test_bundled_experiments_have_their_points(name, each, series):
    found = points(f"+experiment={name}")
    assert list(Counter(point.series for point in found).values()) == [each] * series


def test_the_main_sweep_reaches_16m_tokens_in_each_dimension():
    found = points("+experiment=reach_hidden8")
    longest = {p.params["data_dim"]: p.params["resolution"] for p in found if p.seq_len == 2**24}
    assert longest == {1: 2**24, 2: 4096, 3: 256}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("16..100", [16, 32, 64]),
        ("3..24", [3, 6, 12, 24]),
        ("[16, 1K, 4K..8K]", [16, 1024, 4096, 8192]),
        ("[2**20, 1m, 2^20, '1048576']", [2**20]),
        ("[1e6, 1_000, 010, 1.5K]", [10**6, 1000, 10, 1536]),
    ],
)
def test_sizes_and_ranges(text, expected):
    found = points(yaml=f"workloads: {{hyena: auto}}\nparams:\n  resolution: {text}")
    assert values(found, "resolution") == expected


def test_an_axis_multiplies_only_the_workloads_that_take_it():
    found = points(
        yaml="""
        workloads: {hyena: auto, attention: [sdpa, flex]}
        params: {resolution: [16, 32], num_heads: [1, 2, 4]}
        """
    )
    expected = {"hyena/auto": 2, "attention/sdpa": 6, "attention/flex": 6}
    assert Counter(point.series for point in found) == expected


def test_a_case_overrides_params_and_a_series_overrides_both():
    found = points(
        yaml="""
        workloads:
          hyena: auto
          wide: {workload: hyena, backend: auto, params: {hidden_dim: 32}}
        params: {resolution: 16, hidden_dim: 4}
        cases: {plain: , deep: {hidden_dim: 8, data_dim: 2}}
        """
    )
    assert [(p.series, p.case_name, p.params["hidden_dim"]) for p in found] == [
        ("hyena/auto", "plain", 4),
        ("hyena/auto", "deep", 8),
        ("wide", "plain", 32),
        ("wide", "deep", 32),
    ]


def test_where_keeps_a_series_to_some_points_and_sees_defaults():
    found = points(
        yaml="""
        workloads:
          some: {workload: hyena, where: {data_dim: 1, resolution: 32..1K}}
        cases: {d1: {resolution: 16..64}, d2: {resolution: 32, data_dim: 2}}
        """
    )
    assert [(p.case_name, p.seq_len) for p in found] == [("d1", 32), ("d1", 64)]


@pytest.mark.parametrize(
    ("where", "cause"), [(16, "workloads.some.where: no point"), (64, "max_seq_len: 32 leaves")]
)
def test_an_empty_plan_names_its_cause(where, cause):
    series = f"workloads: {{some: {{workload: hyena, where: {{resolution: {where}}}}}}}"
    with pytest.raises(InputError, match=cause):
        points("params.resolution=64", "max_seq_len=32", yaml=series)


def test_identical_points_are_planned_once():
    found = points(yaml=HYENA + "cases: {a: {resolution: 16..64}, b: {resolution: 64..128}}")
    assert [(p.case_name, p.seq_len) for p in found] == [
        ("a", 16),
        ("a", 32),
        ("a", 64),
        ("b", 128),
    ]


def test_only_hyena_in_1d_is_causal_by_default():
    found = points("+experiment=reach_hidden8")
    assert {(p.workload, p.case_name) for p in found if p.params["causal"]} == {("hyena", "d1")}


def test_max_seq_len_leaves_longer_points_out():
    assert max(p.seq_len for p in points("+experiment=reach_hidden8", "max_seq_len=5K")) == 4096


def test_an_id_ignores_order_spelling_labels_and_stated_defaults():
    [first] = points(yaml="workloads: {hyena: auto}\nparams: {resolution: 1K, dtype: fp32}")
    [second] = points(
        yaml="""
        cases: {x: {dtype: Float32, causal: yes, batch_size: 1, resolution: 2**10}}
        workloads: {label: {backend: auto, workload: hyena}}
        """
    )
    assert first.id == second.id == "e43353f0514641ff"  # Ids outlive releases.


@pytest.mark.parametrize(
    "override", ["params.resolution=32", "params.causal=false", "workloads.hyena=torch_fft"]
)
def test_an_id_follows_what_is_measured(override):
    assert points(yaml=HYENA)[0].id != points(override, yaml=HYENA)[0].id


def test_a_module_gets_each_points_values_and_axes_of_its_own():
    found = points(
        yaml="""
        workloads:
          mine:
            module:
              _target_: models.Conv
              width: ${point:hidden_dim}
              eps: 1e-5
              inner: {taps: ["${point:taps}"], name: "n${point:seq_len}"}
        params: {resolution: 4, data_dim: 2, hidden_dim: 8, taps: 2..4}
        """
    )
    assert [point.module["inner"]["taps"] for point in found] == [[2], [4]]
    assert found[0].module == {
        "_target_": "models.Conv",
        "width": 8,
        "eps": 1e-5,
        "inner": {"taps": [2], "name": "n16"},
    }


WHERE = """
workloads:
  hyena: auto
  attention: {backend: sdpa, where: {case_name: [flat, 2]}}
cases:
  flat: {resolution: 4}
  2: {resolution: 4, data_dim: 2}
  3: {resolution: 4, data_dim: 3, num_heads: 5}
"""


def test_a_series_may_keep_to_some_cases(caplog):
    assert [p.case_name for p in points(yaml=WHERE) if p.series == "attention"] == ["flat", "2"]
    assert not caplog.messages
    assert len(points("~cases.flat", yaml=WHERE)) == 3
    assert caplog.messages == [
        "workloads.attention.where.case_name: the experiment has no case flat."
    ]


def test_the_tag_the_commit_and_the_folders_name_go_into_the_rows(workdir):
    def labels():
        plan = experiment("tag=1.10", "output=runs/first", yaml=WHERE).plan
        return [identity(plan, plan.points[0])[name] for name in ("tag", "run_name", "commit")]

    assert labels() == ["1.10", "first", None]
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    (workdir / "layer.py").touch()
    for command in ("init -q", "add layer.py", "commit -qm first", "tag -am tagged v1"):
        subprocess.run([*git, *command.split()], check=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert labels()[2] == head
    (workdir / "layer.py").write_text("edited")
    assert labels()[2] == f"{head}-dirty"
