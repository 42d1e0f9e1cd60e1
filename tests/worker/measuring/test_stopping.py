from sweep.worker.measuring.stopping import StoppingRule

RULE = StoppingRule(limit_s=10, patience_s=1, least_s=0.1, precision=0.01)
STEADY, NOISY = [1.0, 1.001] * 5, [1.0, 1.5] * 5


def test_sampling_stops_once_the_interval_is_narrow():
    assert RULE.is_met(STEADY, elapsed_s=0.2, next_s=0.01)
    assert not RULE.is_met(NOISY, elapsed_s=0.2, next_s=0.01)


def test_a_narrow_interval_from_a_moments_samples_is_not_trusted():
    assert not RULE.is_met(STEADY, elapsed_s=0.05, next_s=0.01)


def test_noise_is_given_up_on_long_before_the_limit():
    assert RULE.is_met(NOISY, elapsed_s=1, next_s=0.01)


def test_slow_samples_go_on_until_there_are_enough_or_the_next_would_not_fit():
    assert not RULE.is_met(STEADY[:3], elapsed_s=6, next_s=2)
    assert RULE.is_met(STEADY[:4], elapsed_s=8, next_s=2)


def test_a_crowded_host_is_worth_three_times_the_patience():
    assert not RULE.is_met(STEADY, 2.9 * RULE.patience_s, 0.01, is_crowded_out=True)
    assert RULE.is_met(STEADY, 3 * RULE.patience_s, 0.01, is_crowded_out=True)


def test_many_very_short_samples_must_still_span_the_least_time():
    many = NOISY * RULE.most_samples
    assert not RULE.is_met(many, elapsed_s=0.05, next_s=1e-4)
    assert RULE.is_met(many, elapsed_s=0.1, next_s=1e-4)
