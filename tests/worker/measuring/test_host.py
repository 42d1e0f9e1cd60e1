import os
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from sweep.worker.measuring import host
from sweep.worker.measuring.host import Host, Usage, Waits, leave_slow_core

NEVER = Waits(0, 0)


@pytest.mark.parametrize(
    ("usage", "share"),
    [
        (Usage(1, 1, 0, [NEVER]), 0),
        (Usage(1, 0.5, 0, [Waits(0.5, 100)]), 0.5),
        (Usage(1, 0.01, 0, [Waits(0.01, 1)]), 0.01),  # It slept.
        (Usage(1, 0.5, 7.5, [Waits(0.5, 100), *[NEVER] * 15]), 0.49),  # One held up fifteen.
        (Usage(1, 0.8, 0.8, [NEVER, Waits(0.4, 8000)]), 0.2),  # It was woken often.
        (Usage(1, 1, 0, []), None),
    ],
)
def test_core_wait_is_the_share_of_time_that_a_busy_host_took(usage, share):
    assert usage.core_wait() == pytest.approx(share)


@pytest.mark.parametrize(("others", "probe"), [(0, 20), (0.5, 30), (3, 40)])
def test_the_slowest_core_counts_as_far_as_other_threads_worked(others, probe):
    assert Usage(1, 1, others, []).probe_ms(here=20, slowest=40) == probe


@pytest.mark.parametrize(
    ("probes", "chosen"),
    [({0: 20, 1: 22, 2: 20}, 1), ({0: 36, 1: 36, 2: 20}, 2), ({0: 20, 2: 36}, 0)],
)
def test_the_thread_leaves_only_a_slow_core_and_stays_free_to_move(monkeypatch, probes, chosen):
    moves = []
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(probes))
    monkeypatch.setattr(os, "sched_setaffinity", lambda pid, cores: moves.append(cores))
    monkeypatch.setattr(psutil, "Process", lambda: SimpleNamespace(cpu_num=lambda: 1))
    leave_slow_core(lambda: probes[min(moves[-1])])
    assert moves[-2:] == [{chosen}, set(probes)]


def test_a_samples_wait_is_what_the_kernel_counted_meanwhile(monkeypatch, tmp_path):
    counter = tmp_path / "7" / "schedstat"
    counter.parent.mkdir()
    counter.write_text("5000000000 3000000000 40\n")
    monkeypatch.setattr(host, "THREADS", tmp_path)
    monkeypatch.setattr(host, "_clocks", iter([(10, 5, 5), (14, 8, 8)]).__next__)
    with closing(Host()) as watched:
        watched.begin()
        counter.write_text("8000000000 4000000000 50\n")
        assert watched.end(1.0).core_wait == 0.25


def test_a_sandbox_without_counts_or_moves_still_gives_the_probe(monkeypatch, tmp_path):
    def refuse(pid, cores):
        raise PermissionError

    monkeypatch.setattr(host, "THREADS", tmp_path / "missing")
    monkeypatch.setattr(os, "sched_setaffinity", refuse)
    with closing(Host()) as watched:
        watched.begin()
        sample = watched.end(1.5)
    assert (sample.ms, sample.core_wait) == (1.5, None) and sample.probe_ms > 0
