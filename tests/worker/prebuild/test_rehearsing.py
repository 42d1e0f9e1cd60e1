"""What a rehearsal foresees against what a point really loads, on a GPU and on the emulator."""

import pytest
import torch

from support.checkout import bundled_experiments
from support.cublas import wide_products_on_the_cpu
from support.measuring import backend_of, checked, make_bench, make_point, results_of
from support.planning import experiment
from sweep.core.device import CARDS, Device
from sweep.ops.dispatch import availability
from sweep.ops.dispatch.rehearsal import rehearsal
from sweep.ops.loading import loader
from sweep.ops.loading.toolchain import BuildError
from sweep.worker.failure import outcome_of
from sweep.worker.prebuild.rehearsing import binaries_of

H100 = CARDS["h100"].device
TILED, FUSED = "native_tiled", "native_fused"
OURS = {"_target_": "sweep.layers.Hyena", "hidden_dim": 8, "data_dim": 1, "key_gate": "silu"}

QUICK = {"hyena": make_point("hyena", TILED, data_dim=2, resolution="55x16", dtype="fp32")}
SMALL = {
    "training": make_point("hyena", TILED, backward=True, form="gated"),
    "batch": make_point("hyena", TILED, batch_size=2, hidden_dim=16),
    "cached_filter": make_point("hyena", TILED, batch_size=2, cache_filter=True),
    "by_modules": make_point("hyena", FUSED, dtype="fp16"),
    "short_conv": make_point("hyena", "torch_fft"),
    "decode": make_point("hyena", "torch_fft", decode=True),
    "fftconv": make_point("fftconv", TILED, backward=True),
    "mamba": make_point("mamba", "native"),
    "users_layer": make_point("module", module=OURS),
}
LARGE = {
    "noise_not_white": make_point("hyena", TILED, resolution=2**16),
    "3d": make_point("hyena", TILED, data_dim=3, resolution=32),
    "cufft": make_point("hyena", "native_cufft", backward=True),
    "wide_mamba": make_point("mamba", "native", hidden_dim=512, mamba_headdim=64),
}


def on(device, points, *marks):
    return [pytest.param(device, p, marks=marks, id=f"{n}-{device}") for n, p in points.items()]


def choose_and_set_up(point, device):
    assert availability.load_failure(backend_of(point)) is None
    return make_bench(point, device)


@pytest.mark.parametrize(
    ("kind", "point"),
    [
        *on("cpu", QUICK),
        *on("cpu", SMALL, pytest.mark.slow),
        *on("cuda", QUICK | SMALL | LARGE, pytest.mark.gpu),
    ],
)
def test_a_point_loads_the_binaries_that_were_foreseen(kind, point, request, monkeypatch):
    if kind == "cpu":
        request.getfixturevalue("emulator")
    device, loaded, load = torch.device(kind), set(), loader.load_together
    foreseen = binaries_of([point], availability.describe(device), {})

    def note_and_load(binaries):
        binaries = [(name, tuple(sorted(constants))) for name, constants in binaries]
        loaded.update(binaries)
        load(binaries)

    monkeypatch.setattr(loader, "load_together", note_and_load)
    monkeypatch.setattr(loader, "_ops", {})
    row, _ = checked(choose_and_set_up(point, device))
    assert row["status"] == "ok", row["detail"]
    assert loaded == foreseen != set()


@pytest.mark.parametrize(("kind", "point"), on("cpu", SMALL | LARGE))
def test_tensors_with_values_ask_for_the_same_binaries_as_those_without(kind, point):
    with rehearsal(H100) as asked, wide_products_on_the_cpu():
        bench = choose_and_set_up(point, torch.device(kind))
        results = results_of(bench)
        with torch.no_grad():
            list(bench.check(results, True))
    assert binaries_of([point], H100, {}) == asked != set()


@pytest.mark.parametrize("name", bundled_experiments())
def test_each_bundled_series_is_rehearsed_to_its_end(workdir, name, capsys):
    plan = experiment(f"+experiment={name}", "cluster.device=h100").plan
    shortest = {p.series: p for p in sorted(plan.points, key=lambda p: -p.seq_len) if not p.module}
    for point in shortest.values():
        if point.workload != "attention" and "subq" not in point.requested:
            binaries_of([point], H100, plan.chains)
    assert capsys.readouterr().err == ""


def test_the_check_of_a_long_training_step_is_rehearsed_to_its_end(monkeypatch):
    point = make_point("hyena", TILED, hidden_dim=512, resolution=2**16, backward=True)
    within_the_limit = binaries_of([point], H100, {})
    monkeypatch.setattr("sweep.worker.prebuild.rehearsing.MOST_OPERATIONS", 10**9)
    assert within_the_limit == binaries_of([point], H100, {})


def test_the_card_decides_the_binaries():
    point = make_point("fftconv", TILED, resolution=2**13, causal=True, backward=True)
    small_card = Device("cuda", "RTX", 24, (8, 9))
    assert binaries_of([point], H100, {}) != binaries_of([point], small_card, {})


def test_a_required_backend_is_foreseen_though_no_point_chooses_it():
    point = make_point("fftconv", "torch_fft")
    assert binaries_of([point], H100, {}) == set()
    assert binaries_of([point], H100, {}, ["native_cufft"]) == {("long_conv/cufft", ())}


def test_a_layer_that_reads_values_is_named_and_stops_no_other_point(capsys):
    reads = make_point("module", module={"_target_": "support.user_layers.ReadsAValue"})
    ours = SMALL["users_layer"]
    assert binaries_of([reads, ours], H100, {}) == binaries_of([ours], H100, {})
    assert "workloads.module: any further kernels" in capsys.readouterr().err


def test_a_rehearsal_leaves_no_choice_behind():
    point = SMALL["short_conv"]
    assert binaries_of([point], H100, {}) == {("short_conv", ())}
    assert make_bench(point).columns()["short_conv"] == "torch"


def test_a_binary_that_does_not_build_is_its_points_error(emulator, monkeypatch):
    def fail(library):
        raise BuildError("nvcc exited with status 2")

    binaries_of([QUICK["hyena"]], H100, {})
    monkeypatch.setattr(loader, "locate", fail)
    with pytest.raises(BuildError) as raised:
        results_of(make_bench(QUICK["hyena"]))
    outcome = outcome_of(raised.value)
    assert outcome == {"status": "error", "detail": "BuildError: nvcc exited with status 2"}
