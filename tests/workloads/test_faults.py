"""The check can fail: faults planted in the timed path give `mismatch`."""

import pytest
import torch
import torch.nn.functional as F

from support.backends import implement
from support.long_conv import standing_in
from support.measuring import checked, make_bench, make_point, results_of
from sweep.ops.attention.sdpa import sdpa
from sweep.ops.hyena import pytorch as hyena
from sweep.ops.long_conv import function, op
from sweep.ops.mamba import pytorch as mamba

K, M = 2**10, 2**20


def shifted_by_one(conv, u, h):
    return conv(u, F.pad(h, (1, -1)))


def zeroed_tail(conv, u, h):
    y = conv(u, h)
    y[..., -8:] = 0
    return y


def dropped_far_taps(conv, u, h):
    h = h.clone()
    h[..., -h.shape[-1] // 16 :] = 0
    return conv(u, h)


def one_nan(conv, u, h):
    y = conv(u, h)
    y[0, 3, y.shape[-1] // 3] = torch.nan
    return y


def dropped_high_frequencies(conv, u, h):
    spectrum = torch.fft.rfft(h)
    spectrum[..., spectrum.shape[-1] // 2 :] = 0
    return conv(u, torch.fft.irfft(spectrum, h.shape[-1]))


def plant_in_long_conv(monkeypatch, fault):
    """In the layer only: `sweep.ops.fftconv` stays sound."""
    sound = hyena.fftconv_on

    def faulty(backend, u, h, shortcut, causal):
        return fault(lambda u, h: sound(backend, u, h, shortcut, causal), u, h)

    monkeypatch.setattr(hyena, "fftconv_on", faulty)


@pytest.mark.parametrize("length", [K, M])
@pytest.mark.parametrize("fault", [shifted_by_one, zeroed_tail, dropped_far_taps, one_nan])
def test_a_faulty_long_convolution_is_a_mismatch(monkeypatch, fault, length):
    plant_in_long_conv(monkeypatch, fault)
    row, _ = checked(make_bench(make_point("hyena", resolution=length)))
    assert row["status"] == "mismatch"


def test_a_shift_under_the_gated_forms_norms_is_a_mismatch(monkeypatch):
    plant_in_long_conv(monkeypatch, shifted_by_one)
    row, _ = checked(make_bench(make_point("hyena", resolution=256 * K, form="gated")))
    assert row["status"] == "mismatch"


def test_a_sound_long_convolution_passes_every_window_at_1m():
    row, warnings = checked(make_bench(make_point("hyena", resolution=M)))
    assert (row["status"], row["checked"], warnings) == ("ok", "full", [])


def test_the_noise_filter_finds_what_the_smooth_one_hides(monkeypatch):
    plant_in_long_conv(monkeypatch, dropped_high_frequencies)
    row, _ = checked(make_bench(make_point("hyena", resolution=64 * K)))
    assert row["rel_err"] < 2e-2
    assert row["status"] == "mismatch"


def test_the_convolution_is_given_white_noise_where_the_network_cannot_make_it(monkeypatch):
    sound = function.fftconv_on

    def shifted(backend, u, h, shortcut, causal):
        return sound(backend, u, F.pad(h, (1, -1)), shortcut, causal)

    monkeypatch.setattr(function, "fftconv_on", shifted)  # The layer stays sound.
    row, _ = checked(make_bench(make_point("hyena", resolution=128 * K)))
    assert row["status"] == "mismatch"
    assert "the convolution of white noise" in row["detail"]


def test_a_backends_own_gradients_are_checked_on_white_noise(monkeypatch):
    sound = op.gradients_by_convolving

    def shifted(convolve, grad, u, h, *rest):
        return sound(convolve, grad, u, F.pad(h, (1, -1)), *rest)

    point = make_point("hyena", "native_cufft", resolution=16 * K, backward=True)
    with standing_in():
        assert checked(make_bench(point))[0]["status"] == "ok"
        bench = make_bench(point)
        results = results_of(bench)
        monkeypatch.setattr(op, "gradients_by_convolving", shifted)
        row, _ = checked(bench, results)
    assert row["status"] == "mismatch"
    assert "the input's gradient in the convolution of white noise" in row["detail"]


@pytest.mark.parametrize(("data_dim", "resolution"), [(2, 256), (3, 16)])
def test_a_shift_along_one_axis_is_a_mismatch(monkeypatch, data_dim, resolution):
    plant_in_long_conv(monkeypatch, shifted_by_one)
    row, _ = checked(make_bench(make_point("hyena", data_dim=data_dim, resolution=resolution)))
    assert row["status"] == "mismatch"


def test_a_mamba_that_carries_no_state_between_pieces_is_a_mismatch(monkeypatch):
    sound = mamba.selective_scan

    def forgetful(x, log_decay, b, c, state):
        return sound(x, log_decay, b, c, torch.zeros_like(state))

    monkeypatch.setattr(mamba, "selective_scan", forgetful)
    row, _ = checked(make_bench(make_point("mamba", resolution=16 * K)))
    assert row["rel_err"] < 2e-2
    assert row["status"] == "mismatch"


def _rolled(core, q, k, v):
    return core(q, k, v).roll(1, 1)


def _zeroed_tail(core, q, k, v):
    return F.pad(core(q, k, v)[:, :-8], (0, 0, 0, 0, 0, 8))


def _dropped_far_keys(core, q, k, v):
    return core(q, k[:, :-64], v[:, :-64])


def _one_nan(core, q, k, v):
    return core(q, k, v).index_fill(1, torch.tensor(777), torch.nan)


@pytest.mark.parametrize(("length", "how"), [(K, "full"), (6 * K, "sampled")])
@pytest.mark.parametrize("fault", [_rolled, _zeroed_tail, _dropped_far_keys, _one_nan])
def test_a_faulty_attention_core_is_a_mismatch(monkeypatch, fault, length, how):
    def faulty(q, k, v, mask):
        return fault(lambda *qkv: sdpa(*qkv, mask), q, k, v)

    implement(monkeypatch, "attention", "sdpa", faulty)
    row, _ = checked(make_bench(make_point("attention", resolution=length)))
    assert (row["status"], row["checked"]) == ("mismatch", how)


@pytest.mark.parametrize(("index", "named"), [(1, "the input's gradient"), (-1, "out_proj.weight")])
@pytest.mark.parametrize("workload", ["hyena", "attention", "mamba"])
def test_a_wrong_gradient_is_a_mismatch_that_names_it(workload, index, named):
    bench = make_bench(make_point(workload, backward=True))
    results = list(results_of(bench))
    results[index] = 1.05 * results[index]
    row, _ = checked(bench, results)
    assert row["status"] == "mismatch"
    assert named in row["detail"]
