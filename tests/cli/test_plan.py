import re

import pytest
import yaml


def test_plan_prints_each_points_backend_and_why_and_writes_nothing(sweep):
    out = sweep("plan", "+experiment=reach_hidden8").stdout
    assert out.count("torch_fft [1]") == out.count(" sdpa ") == 35
    assert "[1] native_fused: " in out and "native_cufft: needs an NVIDIA GPU" in out
    assert "Estimated, not measured" in out
    assert re.search(r"attention/sdpa +d1 +16 +256 +sdpa", out)  # four 8 x 8 matrices
    assert list(sweep.cwd.iterdir()) == []


def test_a_clusters_plan_assumes_its_card_and_its_packages(sweep):
    plan = sweep.json("plan", "+experiment=flash_hidden512", "cluster=gb200")
    assert len(plan["points"]) == 135
    assert {(p["series"], p["backend"], p["mixer"]) for p in plan["points"]} == {
        ("hyena/auto", "native_tiled", "hyena"),
        ("attention/sdpa", "sdpa", "attention"),
        ("attention/flex", "flex", "flex"),
        ("attention/fa4", "fa4", "fa4"),
        ("mamba/auto", "native", "mamba"),
    }
    assert plan["estimated_gpu_hours"] > 0
    assert all(p["predicted_mem_gb"] > 0 and "ms" not in p for p in plan["points"])


def test_a_large_plan_is_summarised(sweep):
    out = sweep("plan", "+experiment=reach_hidden8", "params.batch_size=range(1,21)").stdout
    assert "2,100 points" in out and len(out.splitlines()) < 20


def test_cfg_job_prints_the_composition_and_runs_nothing(sweep):
    out = sweep("-m", "+experiment=reach_hidden8", "--cfg", "job", "params.hidden_dim=8,64").stdout
    assert yaml.safe_load(out)["params"]["hidden_dim"] == [8, 64]
    assert list(sweep.cwd.iterdir()) == []


def test_list_shows_the_users_files_beside_the_bundled_ones(sweep):
    sweep.write("sweeps/mine.yaml", "description: My own ~ sweep")
    sweep.write("sweeps/broken.yaml", "a: [")
    out = sweep("list").stdout
    for expected in ("My own ~ sweep", "cannot be read", "reach_hidden8", "gb200", "mamba_headdim"):
        assert expected in out
    assert "needs a head size of 16 or more" in out


@pytest.mark.parametrize("encoding", ["ascii", "ascii:surrogateescape"])
def test_a_name_that_the_locale_cannot_show_is_escaped(sweep, encoding):
    sweep.write("sweeps/mine.yaml", "description: Größe")
    sweep.env["PYTHONIOENCODING"] = encoding
    assert r"Gr\xf6\xdfe" in sweep("list").stdout
