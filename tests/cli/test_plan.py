import re

import pytest
import yaml

from support.planning import experiment
from sweep.cli.main import main
from sweep.cli.plan_text import outline_plan
from sweep.planning.forecast import forecast


def test_plan_prints_each_points_backend_and_why_and_writes_nothing(sweep):
    out = sweep("plan", "+experiment=reach_hidden8").stdout
    assert out.count("torch_fft [1]") == len(re.findall(r" sdpa\*? ", out)) == 35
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


def test_the_plan_fits_80_columns_and_gives_small_memory_its_unit(workdir, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    assert main(["plan", "+experiment=reach_hidden8"]) == 0
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= 80
    assert re.search(r"hyena/auto +d1 +16 .* [1-9][.\d]* KiB\n", out)
    assert re.search(r"attention/sdpa +d1 +16M .* sdpa\* ", out) and "* may not fit" in out


def test_a_runs_plan_has_a_line_a_series_and_explains_only_what_will_not_run(workdir):
    plan = experiment("+experiment=flash_hidden512").plan
    out = outline_plan(plan, forecast(plan, plan.points, look_for_packages=False))
    assert re.search(r"hyena/auto +27 +16 to 1M +torch_fft +\d+\n", out)
    assert re.search(r"attention/flex +27 +16 to 1M +unsupported \[1\]\n", out)
    assert "[1] flex: needs an NVIDIA GPU" in out and "native_tiled" not in out
    assert "sweep plan" in out and len(out.splitlines()) < 20


def test_the_plan_has_the_notes_on_the_partitions_hardware(login):
    out = " ".join(login("plan", "+experiment=reach_hidden8", "cluster=gb200").stdout.split())
    assert "cluster.device is gb200, but" in out
    out = login("plan", *login.probe("first"), "cluster.partition=nowhere").stdout
    assert "1 point on" in out and "This would not be submitted" in out


@pytest.mark.parametrize("encoding", ["ascii", "ascii:surrogateescape"])
def test_a_name_that_the_locale_cannot_show_is_escaped(sweep, encoding):
    sweep.write("sweeps/mine.yaml", "description: Größe")
    sweep.env["PYTHONIOENCODING"] = encoding
    assert r"Gr\xf6\xdfe" in sweep("list").stdout
