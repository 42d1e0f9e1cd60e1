import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest

from support.command import wait_until
from support.launches import started
from support.made_up_gpus import with_made_up_nvcc
from support.planning import experiment
from sweep.cli.progress import build_lines
from sweep.core.device import CARDS, GIB
from sweep.core.plan import Measure
from sweep.launch.gpus import Gpu
from sweep.ops import build
from sweep.ops.loading.parallel import side_by_side
from sweep.worker.prebuild.builder import Builder, to_be_measured, with_kernels
from sweep.worker.prebuild.launch import build_for_launch
from sweep.worker.prebuild.local_workers import after_building
from sweep.worker.prebuild.progress import BuildProgress

H100 = CARDS["h100"].device
NO_INTERRUPTS = SimpleNamespace(check=lambda: None)
LAYERS = """
import os, time
from sweep.layers import Hyena
def hangs():
    time.sleep(600)
def ours():
    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
    return Hyena(8, 1)
"""


@pytest.fixture
def on_a_card(no_workers, monkeypatch):
    """The builder's process is never started."""
    monkeypatch.setattr("sweep.launch.local.visible_gpus", lambda: [Gpu("GPU-aa", H100)])
    monkeypatch.setattr(Builder, "start", lambda _: None)


def test_points_that_will_not_run_or_have_no_kernels_are_not_rehearsed(workdir):
    yaml = """
    workloads: {hyena: [native_fused, native_tiled], attention: sdpa}
    params: {hidden_dim: 2048, num_heads: 16, resolution: [64, 64K, 16M]}
    """
    plan = experiment("cluster.device=h100", yaml=yaml).plan
    left = to_be_measured(plan, with_kernels(plan.points), H100, 60, {})
    assert sorted((p.requested, p.seq_len) for p in left) == [
        ("native_fused", 64),
        ("native_tiled", 64),
        ("native_tiled", 2**16),
    ]


def test_a_users_module_is_run_beforehand_only_if_it_imports_sweep(workdir):
    (workdir / "mine.py").write_text(LAYERS)
    (workdir / "wraps.py").write_text("from mine import ours")
    (workdir / "writes.py").write_text("open('side-effect', 'w')")
    yaml = """
    workloads:
      named: {module: {_target_: sweep.layers.Hyena, hidden_dim: 8, data_dim: 1}}
      wraps: {module: {_target_: wraps.ours}}
      writes: {module: {_target_: writes.layer}}
      installed: {module: {_target_: torch.nn.Identity}}
    params: {resolution: 64}
    """
    points = with_kernels(experiment(yaml=yaml).plan.points)
    assert {point.series for point in points} == {"named", "wraps"}
    assert not (workdir / "side-effect").exists()


def test_a_module_that_hangs_is_given_up(workdir, monkeypatch, capsys):
    (workdir / "mine.py").write_text(LAYERS)
    yaml = "{workloads: {hangs: {module: {_target_: mine.hangs}}}, params: {resolution: [16, 32]}}"
    plan = experiment(yaml=yaml).plan
    monkeypatch.setattr("sweep.worker.prebuild.builder.LIMITS", Measure(budget_s=0.1))
    with closing(Builder(NO_INTERRUPTS, PYTHONPATH=":".join([".", *sys.path]))) as builder:
        assert builder.rehearse(plan, plan.points, H100) == []
    note = "workloads.hangs: kernels are left to their first use. The builder took too long\n"
    assert capsys.readouterr().err == note


def test_only_the_points_of_the_launch_are_rehearsed_and_only_once(on_a_card, monkeypatch):
    launched = started(yaml="{workloads: {hyena: auto}, params: {resolution: [16, 32]}}")
    last, seen = launched.plan.points[-1], []
    shards = [replace(launched.launch.shards[0], attempts={last.id: 2})]
    monkeypatch.setattr(Builder, "rehearse", lambda _, plan, points, card: seen.extend(points))
    launch = replace(launched.launch, shards=shards)
    for _ in range(2):
        build_for_launch(launched.run, launched.plan, launch, lambda: H100, NO_INTERRUPTS)
    assert seen == [last]


def test_no_worker_times_beside_a_build_of_its_launch_or_a_later_one(on_a_card, monkeypatch):
    launched = started(yaml="{workloads: {hyena: auto}, params: {resolution: 16}}")
    launched.run.write_launch(second := replace(launched.launch, number=2))
    events, may_end = [], threading.Event()

    def ask(_, subject, name, *arguments):
        if name == "compile":
            events.append("compiling")
            time.sleep(0.3)
            events.append("compiled")
        return [["short_conv", []]]

    def work(launch):
        child = SimpleNamespace(open=lambda: H100)
        with after_building(launched.run, launched.plan, launch, child, NO_INTERRUPTS, [0]):
            events.append("timing")
            may_end.wait(60)
            events.append("timed")

    monkeypatch.setattr(Builder, "ask", ask)
    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(work, launched.launch) for _ in range(2)]
        wait_until(lambda: events.count("timing") == 2, timeout=30)
        workers.append(pool.submit(work, second))
        time.sleep(0.3)
        may_end.set()
        for worker in workers:
            worker.result()
    building = ["compiling", "compiled"]
    assert events == [*building, *["timing"] * 2, *["timed"] * 2, *building, "timing", "timed"]


@pytest.mark.parametrize(("free_gb", "at_once"), [(64, 4), (5, 2), (0, 1)])
def test_each_core_gets_a_build_as_far_as_the_memory_goes(monkeypatch, free_gb, at_once):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(4))
    together = threading.Barrier(at_once, timeout=30)

    def build_one(_):
        together.wait()
        return threading.get_ident()

    with side_by_side(build_one, range(8), free_gb * GIB) as builds:
        assert len({each.result() for each in builds}) == at_once


def test_without_a_bar_a_build_takes_a_few_lines():
    states = [BuildProgress(), *(BuildProgress(55, n) for n in range(56))]
    states.append(BuildProgress(55, 55, is_over=True))
    lines = [line for pair in pairwise(states) for line in build_lines(*pair, with_steps=True)]
    assert lines[:2] == ["Compiling 55 kernels.", "  6 of 55"] and len(lines) == 11
    assert lines[-1] == "Compiled 55 of 55 kernels."
    assert not list(build_lines(states[0], BuildProgress(is_over=True), with_steps=True))


def test_the_command_builds_an_experiment_for_a_card_that_is_not_here(workdir, monkeypatch, capsys):
    for name, value in (with_made_up_nvcc(workdir) | {"CUDA_VISIBLE_DEVICES": "0"}).items():
        monkeypatch.setenv(name, value)
    (workdir / "mine.py").write_text(LAYERS)
    series = "{ours: {module: {_target_: mine.ours}}}"
    experiment(yaml=f"{{workloads: {series}, params: {{resolution: 16, hidden_dim: 8}}}}")
    overrides = ["+experiment=mine", "--out", "out", "cluster.device=h200", "params.resolution=64"]
    assert build.main(overrides) == 0
    printed = capsys.readouterr()
    assert sorted(printed.out.split()) == sorted(map(str, workdir.glob("out/*-sm90a-*.so")))
    assert "hyena_forward" in printed.out and "on the NVIDIA H200" in printed.err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["+experiment=reach_hidden8"], "Name the card to build for"),
        (["+experiment=reach_hidden8", "--arch", "90a"], "--arch: name an experiment's card"),
        (["+experiment=reach_hiden8", "cluster.device=h200"], "Did you mean reach_hidden8?"),
    ],
)
def test_the_command_refuses_bad_input(workdir, arguments, complaint, capsys):
    with pytest.raises(SystemExit, match="2"):
        build.main(arguments)
    assert complaint in capsys.readouterr().err
