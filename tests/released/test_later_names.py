"""The axes of a user's module stay hers when sweep gains parameters and columns of their names."""

import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import releases
from support.command import Sweep
from support.later_names import PARAMETERS, copy_with_later_names
from sweep.core.module_axes import RESERVED
from sweep.core.row import COLUMNS

# The module's values in two cases. Few of them suit sweep's parameter or column.
AXES = {
    "num_kv_heads": ["few", "many"],
    "window": ["hann", "box"],
    "expand": [0.5, 1.5],
    "form": [1, 2],
    "boundary": ["Zero", "Wrap"],
    "filter_width": [32, "full"],
    "decode": ["greedy", "beam"],
    "extents": [4, 8],
    "tokens_per_s": [1, 2],
    "parameters": ["few", "many"],
    "state_gb": ["small", "large"],
    "module": ["conv", "mlp"],
    "derived": [True, False],
    "tag": [1, 2],
    "commit": ["early", "late"],
    "run_name": ["x", "y"],
    "reused_from": [0.1, 0.5],
    "host_probe_ms": [0.5, 2.5],
    "core_wait": ["spin", "sleep"],
    "cpu_threads": ["one", "all"],
    "tokens": ["words", "bytes"],
    "module_axes": [1, 2],
}
STATE_SIZES = [64, 128]  # One of them is Mamba's default.
# The released code refuses these.
TAKEN = {"padding": ["same", "valid"], "grid": [4, 8], "residual": [0.1, 0.5]}

LAYER = """
    import torch

    class Mine(torch.nn.Identity):
        def __init__(self, **arguments):
            super().__init__()
"""
RIVALS = {"hyena": "auto", "attention": "sdpa", "mamba": "auto"}


def write_experiment(sweep, axes, **more):
    arguments = {name: f"${{point:{name}}}" for name in [*axes, "state_size"]}
    mine = {
        "module": {"_target_": "layer.Mine", **arguments},
        "params": {"state_size": STATE_SIZES},
    }
    ratio = {"column": "ms", "series": "mine", "max": 1e9}
    experiment = {
        "workloads": {**RIVALS, **more, "mine": mine},
        "params": {"resolution": 16, "hidden_dim": 8, "mamba_headdim": 8},
        "cases": {case: {n: v[i] for n, v in axes.items()} for i, case in enumerate("ab")},
        "measure": {"budget_s": 120},
        "gates": {
            **{name: ratio | {"relative_to": [f"{name}/{one}"]} for name, one in RIVALS.items()},
            "last": ratio | {"where": {name: values[1] for name, values in axes.items()}},
        },
    }
    sweep.write("layer.py", LAYER)
    sweep.write("sweeps/mine.yaml", json.dumps(experiment))


def spelt(value):
    return value if isinstance(value, str) else json.dumps(value)


def assert_kept(table, axes):
    """The module's four points have their values, which are text only in a column of text."""
    rows = [row for row in table.to_pylist() if row["series"] == "mine"]
    expected = [
        {name: values[case] for name, values in axes.items()} | {"state_size": size}
        for case in (0, 1)
        for size in STATE_SIZES
    ]
    assert [json.loads(row["module_axes"]) for row in rows] == expected
    for name in expected[0].keys() - {"module_axes"}:
        shown = spelt if table[name].type == pa.string() else lambda value: value
        assert [row[name] for row in rows] == [shown(one[name]) for one in expected], name


def assert_gates_pass(out):
    assert out.count("passed: ") == len(RIVALS) + 1, out
    assert "the worst of 2 points" in out.partition("last")[2]


def collated(sweep, source):
    (sweep.cwd / "all.parquet").unlink(missing_ok=True)
    (sweep.cwd / "all.parquet").unlink(missing_ok=True)
    assert not sweep("collate", source, "-o", "all.parquet").stderr
    return pq.read_table(sweep.cwd / "all.parquet")


@pytest.fixture(scope="module")
def later_code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("later")
    copy_with_later_names(folder)
    return folder


@pytest.fixture(scope="module")
def later(tmp_path_factory, later_code):
    """The later command beside `run`, which the released code made, and a copy of its Parquet."""
    released = tmp_path_factory.mktemp("released")
    releases.check_out_release(released)
    environment = dict(os.environ, SWEEP_CLUSTER="local", CUDA_VISIBLE_DEVICES="")
    sweep = Sweep(tmp_path_factory.mktemp("user"), environment)
    write_experiment(sweep, AXES)
    releases.from_checkout(sweep, released)("+experiment=mine", "output=run")
    shutil.copy(sweep.cwd / "run/results.parquet", sweep.cwd / "released.parquet")
    yield releases.from_checkout(sweep, later_code)
    sweep.close()


def test_every_later_name_is_tried():
    added = {name for names in PARAMETERS.values() for name in names}
    assert added | (COLUMNS.keys() - RESERVED) <= {*AXES, "state_size"}


@pytest.mark.parametrize("source", ["run", "released.parquet"])
def test_a_released_run_opens_whole(later, source):
    table = collated(later, source)
    assert table["status"].to_pylist() == ["ok"] * 7
    assert_kept(table, AXES)
    assert (table["state_size"].type, table["tokens_per_s"].type) == (pa.int64(), pa.float64())
    assert table["window"][0].as_py() == "0"  # attention's


def test_a_released_run_is_the_same_as_its_parquet(later):
    found = later.json("compare", "released.parquet", "run")
    assert [one["ratio"] for one in found] == [1] * 7


def test_a_released_run_is_reported_and_still_passes_its_gates(later):
    assert_gates_pass(later("report", "run", "--where", "window=hann,0").stdout)
    assert "window=hann" in (later.cwd / "run/report/index.html").read_text("utf-8")


def test_a_released_experiment_gives_the_same_points(later):
    planned = later.json("plan", "+experiment=mine")["points"]
    assert {one["point_id"] for one in planned} == {row["point_id"] for row in later.lines("run")}


def test_a_released_run_resumes(later):
    shutil.copytree(later.cwd / "run", later.cwd / "cut")
    rows = later.lines("cut")
    shutil.rmtree(later.cwd / "cut/rows")
    (later.cwd / "cut/results.parquet").unlink()
    kept = [row for row in rows if (row["series"], row["case_name"]) != ("mine", "b")]
    later.write("cut/rows/kept.jsonl", "".join(json.dumps(row) + "\n" for row in kept))
    unfinished = collated(later, "cut")
    assert unfinished["status"].to_pylist() == ["ok"] * 5 + ["pending"] * 2
    assert_kept(unfinished, AXES)

    later("resume", "cut")
    finished = collated(later, "cut")
    assert finished["status"].to_pylist() == ["ok"] * 7
    assert_kept(finished, AXES)


def test_a_worker_and_a_reader_that_fill_in_new_columns_leave_the_axes_alone(sweep, later_code):
    later = releases.from_checkout(sweep, later_code)
    conv = {"workload": "conv", "backend": "torch", "params": {"data_dim": 2, "in_channels": 16}}
    write_experiment(later, AXES | TAKEN, conv=conv)
    assert_gates_pass(later("+experiment=mine", "output=run").stdout)

    table = pq.read_table(later.cwd / "run/results.parquet")
    assert table["status"].to_pylist() == ["ok"] * 8
    assert_kept(table, AXES | TAKEN)
    attention = table.to_pylist()[0]
    assert attention["tokens_per_s"] > 2 and attention["run_name"]
    assert [int(extent) for extent in json.loads(attention["extents"])] == [16]
    assert collated(later, "run/results.parquet").equals(table)
