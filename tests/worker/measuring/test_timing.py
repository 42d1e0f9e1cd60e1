"""The timer's decisions for a GPU, on a model of one: a clock that calls and replays advance."""

from types import SimpleNamespace

import pytest
import torch

from sweep.worker.measuring import timing

FLUSH_MS = 0.04


class Card:
    gap_ms = 0

    def __init__(self, monkeypatch, python_ms, kernel_ms):
        self.now_ms, self.captured_ms = 0.0, None
        self.python_ms, self.kernel_ms = python_ms, kernel_ms
        monkeypatch.setattr("time.perf_counter", lambda: self.now_ms / 1e3)
        monkeypatch.setattr(torch.cuda, "Stream", lambda device: None)
        monkeypatch.setattr(timing, "synchronize", lambda device: None)
        monkeypatch.setattr(timing, "elapsed_ms", self.elapsed_ms)
        monkeypatch.setattr(timing, "capture", self.capture)
        monkeypatch.setattr(timing, "cache_flusher", lambda device: lambda: self.run(FLUSH_MS))

    def run(self, kernel_ms, python_ms=0):
        if self.captured_ms is None:
            self.now_ms += max(kernel_ms, python_ms)
        else:
            self.captured_ms += kernel_ms

    def elapsed_ms(self, action, count, device):
        began = self.now_ms
        for _ in range(count):
            action()
        return self.now_ms - began

    def capture(self, actions, stream):
        self.captured_ms = 0
        for action in actions:
            action()
        total, self.captured_ms = self.captured_ms, None
        return SimpleNamespace(replay=lambda: self.run(total + self.gap_ms))

    def time(self, budget_s, cold=False):
        def call():
            self.run(self.kernel_ms, self.python_ms)

        timer = timing.Timer(call, torch.device("cuda"), budget_s, monitor=None)
        first = SimpleNamespace(ms=self.elapsed_ms(call, 1, None), results=())
        times = timer.run(first, cold)
        return times, [warning.kind for warning in times.warnings]


@pytest.mark.parametrize("cold", [False, True])
def test_a_short_call_has_both_times_without_the_flush_and_ends_early(monkeypatch, cold):
    card = Card(monkeypatch, python_ms=0.05, kernel_ms=0.004)
    times, kinds = card.time(budget_s=900, cold=cold)
    assert (times.ms.median, times.device_ms.median) == pytest.approx((0.05, 0.004))
    assert kinds == ["launch_bound"] and card.now_ms < 500


def test_the_gap_between_graphs_stays_out_of_a_launch_bound_points_device_time(monkeypatch):
    card = Card(monkeypatch, python_ms=0.33, kernel_ms=0.02)
    card.gap_ms = 0.008
    assert card.time(budget_s=10)[0].device_ms.median == pytest.approx(0.02, rel=0.01)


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
    assert (card.now_ms, times.iters, kinds) == (270_000, 1, ["too_few_samples", "no_graph"])


def test_a_failed_capture_keeps_ms_and_gives_its_cause(monkeypatch):
    def refuse(actions, stream):
        raise RuntimeError("called a synchronizing CUDA operation")

    card = Card(monkeypatch, python_ms=1, kernel_ms=2)
    monkeypatch.setattr(timing, "capture", refuse)
    times, kinds = card.time(budget_s=10)
    assert (times.ms.median, times.device_ms, kinds) == (pytest.approx(2), None, ["no_graph"])
    assert "synchronizing" in times.warnings[0].message
