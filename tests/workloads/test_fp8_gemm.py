from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest
import torch

from support.measuring import checked, make_bench, make_point, measure, results_of
from support.planning import points
from sweep.ops.low_precision.gemm import fp8_linear_native, native_tiles
from sweep.worker.measuring.host import Host
from sweep.worker.measuring.measurer import Measurer
from sweep.worker.measuring.timing import Timer

SHAPES = [(1, 4096, 2048), (1, 4096, 8192), (16, 4096, 4096), (32, 4096, 8192), (64, 512, 1024)]


def point_of(backend, shape, **chosen):
    return make_point("fp8_gemm", backend, **dict(zip("mkn", shape, strict=True)), **chosen)


def test_a_right_result_passes_though_its_reference_comes_in_pieces():
    row, warnings = checked(make_bench(point_of("torch", (3, 4096, 300))))
    assert (row["status"], row["checked"], warnings) == ("ok", "full", [])
    assert 1e-3 < row["rel_err"] < 3e-3


def test_one_wrong_value_is_a_mismatch_that_names_its_place():
    bench = make_bench(point_of("torch", (3, 4096, 300)))
    y = results_of(bench)[0].clone()
    y[2, 299] += 1
    row, _ = checked(bench, [y])
    assert row["status"] == "mismatch" and "columns 236 to 299 of row 2" in row["detail"]


@pytest.mark.parametrize(
    ("m", "warps", "tile"), [(1, 0, "gemv_w4"), (1, 16, "gemv_w16"), (9, 0, "mma_m16n32b16_w4d3")]
)
def test_native_names_its_tile_and_would_fail_if_it_wrote_nothing(
    emulator, monkeypatch, m, warps, tile
):
    point = point_of("native", (m, 64, 40), warps=warps)
    emulator.configure(multiprocessors=2)
    bench = make_bench(point)
    assert checked(bench)[0]["status"] == "ok"
    assert bench.columns() == {"variant": tile}
    monkeypatch.setattr(torch.ops.seqsweep.fp8_linear, "default", lambda *_: None)
    assert checked(make_bench(point))[0]["status"] == "mismatch"


def test_the_experiment_has_four_series_at_each_shape_and_block_sizes_for_the_gemv(workdir):
    shapes = Counter(
        tuple(point.params[name] for name in "mkn") for point in points("+experiment=fp8_gemm")
    )
    assert shapes == dict(zip(SHAPES, (7, 7, 4, 4, 4), strict=True))


@pytest.mark.gpu
@pytest.mark.parametrize(("warps", "kernel"), [(0, "gemv<4,"), (8, "gemv<8,")])
def test_a_native_row_is_one_cold_launch_of_the_tile_that_it_names(warps, kernel):
    point = point_of("native", SHAPES[0], warps=warps)
    row = measure(Measurer(torch.device("cuda")), point)
    assert (row["status"], row["cache_mode"]) == ("ok", "cold")
    assert row["variant"] == f"gemv_w{warps or 4}" and row["kernel_origin"]
    assert [kernel in name for name in row["kernels"]] == [True]
    # Other tests share the card, so how near the roofline it comes is for the experiment to show.
    assert row["gbps"] == pytest.approx(row["bytes"] / row["device_ms"] / 1e6)
    assert row["roofline_fraction"] > 0


def cold_microseconds(call):
    with closing(Host()) as host:
        timer = Timer(lambda: (call(),), torch.device("cuda"), 2.0, None, host)
        return 1e3 * timer.run(SimpleNamespace(ms=0.0), cold=True).device_ms.median


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_chosen_tile_is_near_the_fastest(shape):
    """With -s it prints the table from which to tune csrc/low_precision/gemm/tiles.cu."""
    bench = make_bench(point_of("native", shape), torch.device("cuda"))
    x, w, one = bench.x, bench.w, torch.ones((), device="cuda")
    times = {
        tile: cold_microseconds(lambda tile=tile: fp8_linear_native(x, w, tile=tile))
        for tile in native_tiles(x, w)
    }
    baselines = {
        f"scaled_mm use_fast_accum={fast}": cold_microseconds(
            lambda fast=fast: torch._scaled_mm(
                x, w.T, one, one, out_dtype=torch.bfloat16, use_fast_accum=fast
            )
        )
        for fast in (True, False)
    }
    print(f"\n{shape}")
    for name, time in sorted((times | baselines).items(), key=lambda item: item[1]):
        print(f"{time:8.2f} us  {name}{'  (chosen)' * (name == bench.tile)}")
    assert times[bench.tile] <= 1.05 * min(times.values())
    fast, exact = baselines.values()
    assert fast <= 1.05 * exact, "the backend scaled_mm does not have its best setting"
