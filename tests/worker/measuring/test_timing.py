"""The timer's decisions for a GPU, on a model of one: a clock that calls and replays advance."""

import itertools
import random
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from sweep.worker.measuring import eager, timing
from sweep.worker.measuring.host import Sample
from sweep.worker.measuring.stopping import PACES

FLUSH_MS = 0.04
GPU = torch.device("cuda")


class Card:
    """It is its own host, too."""

    gap_ms = 0
    unsettled_gain = 1  # of a replay's speed
    launch_ms = 0  # once in each sample
    waited_ms = 0

    def __init__(self, monkeypatch, python_ms, kernel_ms):
        self.now_ms, self.captured_ms = 0.0, None
        self.python_ms, self.kernel_ms = python_ms, kernel_ms
        self.slowness = self.probed = lambda now_ms: 1
        monkeypatch.setattr("time.perf_counter", lambda: self.now_ms / 1e3)
        monkeypatch.setattr(torch.cuda, "Stream", lambda device: None)
        monkeypatch.setattr(timing, "synchronize", lambda device: None)
        monkeypatch.setattr(timing, "elapsed_ms", self.elapsed_ms)
        monkeypatch.setattr(eager, "elapsed_ms", self.elapsed_ms)
        monkeypatch.setattr(timing, "capture", self.capture)
        monkeypatch.setattr(timing, "settle_gaps", lambda _: setattr(self, "unsettled_gain", 1))
        monkeypatch.setattr(timing, "cache_flusher", lambda device: lambda: self.run(FLUSH_MS))

    def begin(self):
        self.began_ms, self.waited_ms = self.now_ms, 0

    def end(self, ms):
        return Sample(ms, 0.02 * self.probed(self.now_ms), self.core_wait())

    def core_wait(self):
        return self.waited_ms and self.waited_ms / (self.now_ms - self.began_ms)

    def wait_for_a_core(self, ms):
        self.now_ms += ms
        self.waited_ms += ms

    def run(self, kernel_ms, python_ms=0):
        if self.captured_ms is None:
            self.now_ms += max(kernel_ms, python_ms * self.slowness(self.now_ms))
        else:
            self.captured_ms += kernel_ms

    def elapsed_ms(self, action, count, device):
        began = self.now_ms
        self.now_ms += self.launch_ms
        for _ in range(count):
            action()
        return self.now_ms - began

    def capture(self, actions, stream):
        self.captured_ms = 0
        for action in actions:
            action()
        total, self.captured_ms = self.captured_ms, None
        return SimpleNamespace(replay=lambda: self.run(total / self.unsettled_gain + self.gap_ms))

    def time(self, budget_s, cold=False, interleaved=None):
        def call():
            self.run(self.kernel_ms, self.python_ms)

        timer = timing.Timer(call, GPU, budget_s, monitor=None, host=self)
        first = SimpleNamespace(ms=self.elapsed_ms(call, 1, None), results=())
        times = timer.run(first, cold, interleaved)
        return times, [warning.kind for warning in times.warnings]


@pytest.mark.parametrize("cold", [False, True])
def test_a_short_call_has_both_times_without_the_flush_and_ends_early(monkeypatch, cold):
    card = Card(monkeypatch, python_ms=0.05, kernel_ms=0.004)
    times, kinds = card.time(budget_s=900, cold=cold)
    assert (times.ms.median, times.device_ms.median) == pytest.approx((0.05, 0.004))
    assert kinds == ["launch_bound"] and card.now_ms < 500


def test_a_time_that_is_lost_among_the_flushes_is_left_out(monkeypatch):
    card = Card(monkeypatch, python_ms=0.05, kernel_ms=0)
    times, kinds = card.time(budget_s=10, cold=True)
    assert (times.device_ms, kinds) == (None, ["no_graph"])


def test_the_gap_between_graphs_stays_out_of_a_launch_bound_points_device_time(monkeypatch):
    card = Card(monkeypatch, python_ms=0.33, kernel_ms=0.02)
    card.gap_ms = 0.008
    assert card.time(budget_s=10)[0].device_ms.median == pytest.approx(0.02, rel=0.01)


def test_the_first_point_in_a_process_has_the_device_time_of_a_later_one(monkeypatch):
    card = Card(monkeypatch, python_ms=0.33, kernel_ms=0.07)
    card.unsettled_gain = 1.2
    assert card.time(budget_s=10)[0].device_ms.median == pytest.approx(0.07)


@pytest.mark.parametrize("kernel_ms", [3, 90, 700, 1400, 2400, 3200, 4400, 6000])
def test_both_times_together_stay_within_the_budget(monkeypatch, kernel_ms):
    card = Card(monkeypatch, python_ms=1, kernel_ms=kernel_ms)
    times, kinds = card.time(budget_s=10)
    assert card.now_ms <= 10_000
    assert times.ms.median == pytest.approx(kernel_ms)
    assert (times.device_ms is None) == ("no_graph" in kinds)


def test_a_call_of_minutes_is_made_once(monkeypatch):
    card = Card(monkeypatch, python_ms=1, kernel_ms=270_000)
    times, kinds = card.time(budget_s=900)
    assert (card.now_ms, times.eager.iters, kinds) == (270_000, 1, ["too_few_samples", "no_graph"])


def test_a_failed_capture_keeps_ms_and_gives_its_cause(monkeypatch):
    def refuse(actions, stream):
        raise RuntimeError("called a synchronizing CUDA operation")

    card = Card(monkeypatch, python_ms=1, kernel_ms=2)
    monkeypatch.setattr(timing, "capture", refuse)
    times, kinds = card.time(budget_s=10)
    assert (times.ms.median, times.device_ms, kinds) == (pytest.approx(2), None, ["no_graph"])
    assert "synchronizing" in times.warnings[0].message


def slow_between(start_ms, end_ms):
    return lambda now_ms: 1.8 if start_ms <= now_ms < end_ms else 1


def test_moments_that_the_probe_shows_to_be_slow_are_left_out(monkeypatch):
    card = Card(monkeypatch, python_ms=0.1, kernel_ms=0.004)
    card.slowness = card.probed = slow_between(0, 170)
    row = card.time(budget_s=10)[0].columns()
    assert (row["ms"], row["host_probe_ms"]) == pytest.approx((0.1, 0.02))


def test_slow_moments_that_the_probe_misses_are_within_the_interval(monkeypatch):
    card = Card(monkeypatch, python_ms=0.1, kernel_ms=0.004)
    card.slowness = slow_between(100, 200)
    ms = card.time(budget_s=10)[0].ms
    assert (ms.low, ms.median, ms.high) == pytest.approx((0.1, 0.1, 0.18))


def test_a_host_that_is_slow_throughout_shows_in_the_probe_and_no_time_is_rescaled(monkeypatch):
    card = Card(monkeypatch, python_ms=0.1, kernel_ms=0.004)
    card.slowness = card.probed = slow_between(0, 1e9)
    row = card.time(budget_s=10)[0].columns()
    assert (row["ms"], row["host_probe_ms"]) == pytest.approx((0.18, 0.036))


def interleave(card, actions, budget_s, flush=None):
    rivals = [eager.EagerCalls(action, GPU, flush, card) for action in actions]
    return eager.sample_interleaved(
        rivals, PACES["cuda"].rule("ms", budget_s, budget_s / 2, len(rivals))
    )


@pytest.mark.parametrize("is_probed", [False, True])
@pytest.mark.parametrize("change_ms", [50, 150, 400])
def test_interleaved_points_meet_the_same_host(monkeypatch, change_ms, is_probed):
    card = Card(monkeypatch, python_ms=None, kernel_ms=None)
    card.slowness = slow_between(change_ms, 1e9)
    if is_probed:
        card.probed = card.slowness
    raw, wrapped = interleave(card, [lambda: card.run(0, 0.010), lambda: card.run(0, 0.011)], 10)
    assert wrapped.ms.median / raw.ms.median == pytest.approx(1.1)
    assert raw.samples == wrapped.samples


def test_interleaved_points_keep_their_ratio_on_a_host_that_flickers(monkeypatch):
    """Each of its moments lasts 3 ms, and is fast or slow at random."""
    for seed in range(20):
        moments = random.Random(seed).choices([1, 1.6], k=10_000)
        card = Card(monkeypatch, python_ms=None, kernel_ms=None)
        card.slowness = card.probed = lambda now_ms, moments=moments: moments[int(now_ms / 3)]
        calls = [partial(card.run, 0, python_ms) for python_ms in (0.013, 0.014, 0.13)]
        raw, wrapped, _ = interleave(card, calls, 3)
        assert wrapped.ms.median / raw.ms.median == pytest.approx(14 / 13, rel=0.03)


def test_an_interleaved_points_interval_shows_its_own_variation(monkeypatch):
    card = Card(monkeypatch, python_ms=None, kernel_ms=None)
    times_ms = itertools.cycle([5] * 12 + [10] * 10)
    uneven, _ = interleave(card, [lambda: card.run(next(times_ms)), lambda: card.run(5)], 10)
    assert (uneven.ms.low, uneven.ms.high) == pytest.approx((5, 10))


def test_on_a_crowded_host_interleaving_lasts_until_each_point_has_unhindered_samples(
    monkeypatch,
):
    card, waits = Card(monkeypatch, python_ms=None, kernel_ms=None), itertools.cycle([0, 20, 20])

    def call():
        card.run(0, 4)
        card.wait_for_a_core(next(waits))

    assert [one.ms.high for one in interleave(card, [call] * 2, 4)] == pytest.approx([4, 4])


@pytest.mark.parametrize("cold", [False, True])
def test_a_sample_does_not_pay_for_the_caches_that_its_rival_took(monkeypatch, cold):
    card, called = Card(monkeypatch, python_ms=None, kernel_ms=None), [None]

    def call(name):
        card.run(5 if called[-1] == name else 6)
        called.append(name)

    flush = (lambda: card.run(FLUSH_MS)) if cold else None
    times = interleave(card, [lambda: call("a"), lambda: call("b")], 10, flush)
    assert [one.ms.median for one in times] == pytest.approx([5, 5])


def test_equal_points_come_out_equal_though_one_warmed_up_on_a_slow_host(monkeypatch):
    card = Card(monkeypatch, python_ms=None, kernel_ms=None)
    card.launch_ms, card.slowness = 0.034, slow_between(0, 31)
    one, other, slow = interleave(card, [partial(card.run, 0, ms) for ms in (0.02, 0.02, 1)], 8)
    assert one.ms.median == pytest.approx(other.ms.median)
    assert slow.iters < one.iters / 2


@pytest.mark.parametrize("names", ["abS", "aSb", "Sab"])
def test_two_points_follow_a_slower_rival_equally_often(monkeypatch, names):
    card, called = Card(monkeypatch, python_ms=None, kernel_ms=None), []

    def call(name):
        card.run(1 if name == "S" else 0.1)
        called.append(name)

    interleave(card, [partial(call, name) for name in names], 8)
    order = "".join(name for name, _ in itertools.groupby(called))
    assert order.count("Sa") == pytest.approx(order.count("Sb"), abs=2)
    assert order.count("Sa") > 10


@pytest.mark.parametrize("call_ms", [0.01, 10, 60])
def test_six_points_are_interleaved_within_one_budget(monkeypatch, call_ms):
    card = Card(monkeypatch, python_ms=None, kernel_ms=None)
    times = interleave(card, [lambda: card.run(call_ms)] * 6, budget_s=2)
    assert card.now_ms <= 2000 and times[0].ms.median == pytest.approx(call_ms)


def test_a_slow_point_does_not_make_as_many_calls_as_a_chain_of_faster_ones(monkeypatch):
    card = Card(monkeypatch, python_ms=None, kernel_ms=None)
    calls = [partial(card.run, ms) for ms in (0.13, 0.25, 0.5, 1, 2, 60)]
    slowest = interleave(card, calls, budget_s=1)[-1]
    assert card.now_ms <= 1000 and slowest.iters == slowest.samples


def test_an_interleaved_time_is_kept_beside_the_points_own_device_time(monkeypatch):
    card = Card(monkeypatch, python_ms=0.1, kernel_ms=0.004)
    [timed] = interleave(card, [lambda: card.run(0, 0.07)], 10)
    times, kinds = card.time(budget_s=10, interleaved=timed)
    assert (times.ms.median, times.device_ms.median) == pytest.approx((0.07, 0.004))
    assert kinds == ["launch_bound"]
