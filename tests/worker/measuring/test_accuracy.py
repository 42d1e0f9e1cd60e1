import pytest
import torch
import torch.nn.functional as F

from sweep.worker.measuring.accuracy import judge
from sweep.workloads.bench import Comparison, Spread


def verdict(actual, expected, piece=1000, limit=2e-2, **settings):
    pieces = zip(actual.split(piece, 1), expected.split(piece, 1), strict=True)
    return judge(Comparison("the output", pieces, limit, **settings))


@pytest.fixture
def expected():
    return torch.randn(2, 100_003, 4, generator=torch.Generator().manual_seed(0)).double()


def test_the_figures_are_those_of_the_whole_whatever_the_pieces(expected):
    actual = expected.bfloat16()
    distance = (actual - expected).abs()
    figures = {
        "rel_err": distance.norm() / expected.norm(),
        "max_abs": distance.max(),
        "mean_abs": distance.mean(),
        "p99_abs": distance.quantile(0.99),
        "cosine": F.cosine_similarity(actual.double().flatten(), expected.flatten(), 0),
        "mse": distance.square().mean(),
    }
    figures = {name: value.item() for name, value in figures.items()}
    assert verdict(actual, expected).figures == pytest.approx(figures, rel=1e-3)
    assert verdict(actual, expected, piece=50_000).figures == pytest.approx(figures, rel=5e-2)
    assert verdict(actual, expected).figures["cosine"] == pytest.approx(figures["cosine"], 1e-9)


@pytest.mark.parametrize(("token", "span"), [(0, "0 to 63"), (100_002, "99939 to 100002")])
def test_one_wrong_token_fails_its_window_though_the_whole_passes(expected, token, span):
    actual = expected.clone()
    actual[1, token] += 1
    found = verdict(actual, expected)
    assert found.figures["rel_err"] < 2e-2
    assert f"tokens {span} of sample 1; 1 of 3126 windows" in found.fault


def test_a_sampled_fault_is_told_by_its_place_in_the_sequence(expected):
    actual = expected[:, :128].clone()
    actual[0, 64] = 9
    positions = torch.cat([torch.arange(64), torch.arange(5000, 5064)])
    assert "tokens 5000 to 5063" in verdict(actual, expected[:, :128], positions=positions).fault


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_fails_and_leaves_no_figures(expected, value):
    actual = expected.clone()
    actual[0, 700, 1] = value
    found = verdict(actual, expected)
    assert "is not finite in tokens 640 to 703" in found.fault
    assert set(found.figures.values()) == {None}


@pytest.mark.parametrize(
    ("spread", "quiet", "fails"),
    [
        (Spread.NONE, slice(640, 704), True),
        (Spread.FORWARDS, slice(0, 64), True),
        (Spread.FORWARDS, slice(640, 704), False),
        (Spread.EVERYWHERE, slice(0, 64), False),
    ],
)
def test_a_quiet_window_may_bear_only_the_rounding_that_reaches_it(expected, spread, quiet, fails):
    expected[:, quiet] *= 0.01
    noisy = expected + 0.005 * torch.randn_like(expected)
    assert (verdict(noisy, expected, spread=spread).fault is not None) == fails


def test_a_window_of_zeros_may_bear_fp32_rounding_and_no_more(expected):
    expected[:, :64] = 0
    assert verdict(expected + 1e-7, expected).fault is None
    assert verdict(expected + 1e-5, expected).fault is not None


def test_a_reference_of_zeros_is_met_by_zeros_only():
    zeros = torch.zeros(1, 10, 2)
    assert verdict(zeros, zeros).fault is None
    assert verdict(zeros + 1e-9, zeros).fault is not None
