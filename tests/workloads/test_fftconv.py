import pytest
import torch
import torch.nn.functional as F

from support.long_conv import direct_convolution, placed, running
from support.measuring import CPU, checked, make_bench, make_point, results_of
from support.planning import points
from support.tensor_errors import relative_error
from sweep.backends import choose_backend
from sweep.core.device import CARDS, GIB
from sweep.ops.long_conv import function
from sweep.worker.measuring.observation import Observation
from sweep.workloads import catalog
from sweep.workloads.fftconv import reference

IMAGES = {"data_dim": 2, "resolution": 16, "batch_size": 2}


def bench_of(backend="torch_fft", device="cpu", **chosen):
    return make_bench(make_point("fftconv", backend, **chosen), torch.device(device))


@pytest.mark.parametrize(("taps", "causal"), [((4, 7), False), ((5,), True)])
@pytest.mark.parametrize("filters", [1, 2])
def test_the_reference_is_the_definition_however_the_channels_are_grouped(
    monkeypatch, taps, causal, filters
):
    monkeypatch.setattr(reference, "channels_in_group", lambda _: 2)
    shapes = [(2, 5, *[6] * len(taps)), (filters, 5, *taps), (5,)]
    operands = [torch.randn(shape, requires_grad=True) for shape in shapes]
    y, upstream = direct_convolution(*operands, causal), torch.randn(shapes[0])
    expected = [y, *torch.autograd.grad(y, operands, upstream.double())]
    got = reference.results(operands, upstream, causal, torch.float64)
    for actual, wanted in zip(got, expected, strict=True):
        assert relative_error(actual.view(wanted.shape), wanted) < 1e-6


@pytest.mark.parametrize(
    "chosen",
    [
        {"resolution": 1},
        {"resolution": 300, "causal": True, "dtype": "fp16", "backward": True},
        {"resolution": 2**16, "causal": True, "dtype": "fp32", "hidden_dim": 1},
        {**IMAGES, "grid": "double", "per_sample_filter": True, "backward": True},
        {"data_dim": 3, "resolution": 5, "hidden_dim": 3, "dtype": "fp32", "backward": True},
        {"data_dim": 2, "resolution": "7x20", "boundary": "circular", "backward": True},
        {"data_dim": 3, "resolution": "2x9x4", "dtype": "fp32"},
    ],
    ids=str,
)
def test_a_correct_convolution_passes_its_whole_check(chosen):
    row, warnings = checked(bench_of(**chosen))
    assert (row["status"], row["checked"], warnings) == ("ok", "full", []), row["detail"]
    assert 0 < row["rel_err"] < (1e-6 if chosen.get("dtype") == "fp32" else 3e-3)


@pytest.mark.parametrize(
    "target",
    [
        placed(backend, on_gpu=on_gpu)
        for backend in ("native_cufft", "subq_ops", "subq_ops_fused")
        for on_gpu in (False, True)
    ],
)
@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
def test_every_backend_passes_with_its_gradients(target, dtype):
    with running(*target) as (device, backend):
        chosen = {**IMAGES, "dtype": dtype, "grid": "double", "hidden_dim": 64, "backward": True}
        row, warnings = checked(bench_of(backend, device, **chosen))
    assert (row["status"], warnings) == ("ok", []), row["detail"]


@pytest.mark.parametrize(
    "device",
    [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)],
)
@pytest.mark.parametrize("backend", ["native_fused", "native_tiled"])
@pytest.mark.parametrize(
    ("workload", "backward"), [("fftconv", True), ("hyena", True), ("hyena", False)]
)
def test_our_kernels_pass_the_checks_of_both_workloads(
    request, device, backend, workload, backward
):
    """In fp32 at one shape, so that both workloads take the same binaries."""
    if device == "cpu":
        request.getfixturevalue("emulator")
    point = make_point(workload, backend, **IMAGES, dtype="fp32", backward=backward)
    bench = make_bench(point, torch.device(device))
    row, warnings = checked(bench)
    assert (row["status"], warnings) == ("ok", []), row["detail"]
    assert bench.columns()["variant"]


def test_an_h100_can_run_every_point_of_the_experiment(workdir):
    found = points("+experiment=fftconv_2d")
    assert len(found) == 4 * 36
    for point in found:
        device = CARDS["h100"].device
        choice = choose_backend("fftconv", point.requested, point.params, device, lambda _: None)
        assert choice.backend == point.series


@pytest.mark.parametrize(
    ("chosen", "filter_shape", "variant"),
    [
        ({}, (1, 8, 15, 15), "24x24"),
        ({"grid": "double", "per_sample_filter": True}, (2, 8, 31, 31), "32x32"),
        ({"data_dim": 1, "causal": True}, (1, 8, 8), "24"),
        ({"boundary": "circular", "grid": "double"}, (1, 8, 15, 15), "32x32"),
        ({"resolution": "4x16"}, (1, 8, 3, 15), "6x24"),
    ],
)
def test_the_filter_has_hyenas_extents_and_the_row_names_the_transform(
    chosen, filter_shape, variant
):
    bench = bench_of(**IMAGES | chosen)
    assert (bench.operands[1].shape, bench.columns()) == (filter_shape, {"variant": variant})


def shifted(conv, u, h, shortcut):
    return conv(u, F.pad(h, (1, -1)), shortcut)


def mirrored(conv, u, h, shortcut):
    return conv(u, h.flip(-2), shortcut)


def no_shortcut(conv, u, h, shortcut):
    return conv(u, h, None)


def first_filter_for_all(conv, u, h, shortcut):
    return conv(u, h[:1], shortcut)


def zeroed_corner(conv, u, h, shortcut):
    y = conv(u, h, shortcut)
    y[-1, :, -1, -1] = 0
    return y


def one_channel_off(conv, u, h, shortcut):
    y = conv(u, h, shortcut)
    y[:, -1] *= 1.1
    return y


@pytest.mark.parametrize(
    "fault", [shifted, mirrored, no_shortcut, first_filter_for_all, zeroed_corner, one_channel_off]
)
def test_a_planted_fault_is_a_mismatch(monkeypatch, fault):
    sound = function.fftconv_on

    def faulty(backend, u, h, shortcut, causal):
        return fault(lambda *operands: sound(backend, *operands, causal), u, h, shortcut)

    monkeypatch.setattr(function, "fftconv_on", faulty)
    row, _ = checked(bench_of(**IMAGES, hidden_dim=128, per_sample_filter=True))
    assert row["status"] == "mismatch"


def test_a_circle_that_is_padded_with_zeros_is_a_mismatch(monkeypatch):
    monkeypatch.setattr(function, "periodic", lambda h, *_: h)
    assert checked(bench_of(**IMAGES, boundary="circular"))[0]["status"] == "mismatch"


def test_the_shortcut_does_not_cover_a_lost_start_of_a_long_causal_output(monkeypatch):
    sound = function.fftconv_on

    def faulty(backend, u, h, shortcut, causal):
        y = sound(backend, u, h, shortcut, causal)
        y[..., :4] = shortcut[:, None] * u[..., :4]
        return y

    monkeypatch.setattr(function, "fftconv_on", faulty)
    row, _ = checked(bench_of(resolution=2**14, hidden_dim=2, causal=True))
    assert row["status"] == "mismatch" and "without the shortcut" in row["detail"]


@pytest.mark.parametrize(("index", "named"), [(1, "input's"), (2, "filter's"), (3, "shortcut's")])
def test_a_wrong_gradient_is_a_mismatch_that_names_it(index, named):
    bench = bench_of(**IMAGES, backward=True)
    results = list(results_of(bench))
    results[index] = 1.05 * results[index]
    row, _ = checked(bench, results)
    assert row["status"] == "mismatch"
    assert f"the {named} gradient" in row["detail"]


@pytest.mark.parametrize(
    "chosen",
    [{"resolution": 2**14}, {**IMAGES, "resolution": 64, "grid": "double", "backward": True}],
    ids=str,
)
def test_a_cpu_point_takes_little_more_memory_than_was_estimated(chosen):
    bench = bench_of(**chosen)
    with bench.mode():
        peak = bench.operands[0].nbytes + Observation(bench.call, CPU, traced=False).memory_rise()
    assert (
        0.3
        < peak / GIB / catalog.estimate("fftconv", "torch_fft", bench.params, CARDS["cpu"]).mem_gb
        < 1.5
    )
