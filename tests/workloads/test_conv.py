"""The workload conv, and its two experiments."""

from collections import Counter

import pytest
import torch
import torch.nn.functional as F

from support.measuring import checked, make_bench, make_point, results_of
from support.planning import points
from sweep.core.errors import InputError
from sweep.workloads.conv import reference
from sweep.workloads.conv.spec import SPEC

SMALL = {"resolution": 5, "in_channels": 32, "out_channels": 8}
CASES = [
    {"cached_frames": 2, "frames": 2, "residual": True, "batch_size": 2},
    {"dtype": "nvfp4", "cached_frames": 1, "frames": 2, "time_quantize": True},
    {"data_dim": 2, "stride": 2, "dilation": 2, "time_quantize": True, "fast_accum": True},
    {"dtype": "nvfp4", "data_dim": 2, "padding": 0},
]


def test_the_reference_agrees_with_pytorch_across_its_pieces(monkeypatch):
    monkeypatch.setattr(reference, "piece_elements", lambda _: 150)
    x, w = torch.randn(2, 9, 6, 7, 3).double(), torch.randn(4, 2, 3, 3, 3).double()
    settings = (2, 1, 3), (1, 0, 2), (1, 2, 2)
    pieces = list(reference.sums(x, w, *settings))
    wanted = F.conv3d(x.movedim(-1, 1), w.movedim(-1, 1), None, *settings).movedim(1, -1)
    assert len(pieces) > 1
    torch.testing.assert_close(torch.cat(pieces, 1), wanted)


def assert_right(backend, chosen, device):
    bench = make_bench(make_point("conv", backend, **SMALL | chosen), torch.device(device))
    row, warnings = checked(bench)
    assert (row["status"], row["checked"], warnings) == ("ok", "full", [])
    assert row["rel_err"] < 5e-3
    columns = bench.columns()
    assert ("split" in columns.get("variant", "")) == backend.startswith("native")
    # Quantising costs far more than the result's rounding does.
    assert (columns["mse"] > 30 * row["mse"]) == (backend != "cudnn_bf16")


@pytest.mark.parametrize("chosen", CASES, ids=str)
@pytest.mark.parametrize("backend", ["torch", "cudnn_bf16"])
def test_the_baselines_pass_their_check(backend, chosen):
    assert_right(backend, chosen, "cpu")


@pytest.mark.parametrize("chosen", CASES, ids=str)
@pytest.mark.parametrize("backend", ["native", "native_raw"])
def test_the_kernel_passes_its_check(backend, chosen, emulator):
    emulator.configure(multiprocessors=1)
    assert_right(backend, chosen, "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("chosen", CASES, ids=str)
@pytest.mark.parametrize("backend", ["native", "native_raw", "torch", "cudnn_bf16"])
def test_every_backend_passes_its_check_on_a_gpu(backend, chosen):
    assert_right(backend, chosen, "cuda")


@pytest.mark.parametrize(
    "spoil",
    [lambda y: y.roll(1, -1), lambda y: y.index_fill(-1, torch.tensor(4), 0), lambda y: y / 0.75],
    ids=["a shift", "a lost column", "no alpha"],
)
def test_a_wrong_result_is_a_mismatch(spoil):
    bench = make_bench(make_point("conv", "torch", **SMALL | CASES[0]))
    row, _ = checked(bench, [spoil(results_of(bench)[0])])
    assert row["status"] == "mismatch"


def test_work_counts_what_the_definition_needs():
    chosen = {"resolution": 16, "cached_frames": 2, "frames": 4, "in_channels": 64}
    work = SPEC.work(make_point("conv", "torch", **chosen).params)
    assert work.flops == 2 * 1024 * 64 * 27 * 64
    assert work.bytes == 6 * 256 * 64 + 64 * 27 * 64 + 2 * 64 + 2 * 1024 * 64


@pytest.mark.parametrize(
    ("name", "each", "series"), [("world_model_conv", 12, 5), ("conv3d_fp8", 36, 3)]
)
def test_the_experiments_have_their_points(name, each, series, workdir):
    found = points(f"+experiment={name}")
    assert list(Counter(point.series for point in found).values()) == [each] * series


def test_shapes_can_be_given_on_the_command_line(workdir):
    shapes = ["params.resolution=12", "params.in_channels=48", "params.padding=0,2"]
    found = points("+experiment=conv3d_fp8", "~cases", "params.batch_size=2", *shapes)
    assert [p.params["padding"] for p in found if p.series == "native"] == [0, 2]


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ("padding: -1", "params.padding: -1 is negative; the least is 0"),
        ("dtype: bf16", "params.dtype: 'bf16' is not one of fp8, nvfp4"),
        ("dtype: nvfp4", "params.in_channels: 24 is not a multiple of 16"),
        ("data_dim: 2, cached_frames: 2", "params.cached_frames: 2 needs data_dim 3"),
        ("kernel_size: 5, padding: 0", "params.kernel_size: 5 with dilation 1 spans 5 positions"),
    ],
)
def test_bad_parameters_are_named(params, cause, workdir):
    text = f"workloads: {{conv: auto}}\nparams: {{resolution: 4, in_channels: 24, {params}}}"
    with pytest.raises(InputError, match=cause):
        points(yaml=text)


def test_a_dtype_must_suit_each_workload_that_gets_it(workdir):
    text = "workloads: {conv: auto, hyena: auto}\nparams: {resolution: 4, in_channels: 16}"
    assert {p.params["dtype"] for p in points(yaml=text)} == {"fp8", "bf16"}
    with pytest.raises(InputError, match="'fp8' is not one of bf16, fp16, fp32, for hyena"):
        points("params.dtype=fp8", yaml=text)
