import os
import signal
import subprocess

import pytest

from sweep.core.plan import Measure
from sweep.worker import child_process
from sweep.worker.child_process import Failed, PersistentChild
from sweep.worker.suspension import Stopwatch, stop_or_continuation


def after(*looks):
    stopwatch, was_suspended = Stopwatch(0.0), False
    for now, stopped in looks:
        stopwatch = stopwatch.at(now, stopped)
        was_suspended |= stopwatch.was_suspended
    return stopwatch.running_s, was_suspended


def test_a_child_that_runs_uses_up_its_time():
    assert after((0.5, None), (1, None), (1.5, None)) == (1.5, False)


def test_the_time_of_a_stopped_child_does_not_count():
    looks = [(0.5, None), (1, True), (1.5, None), (2, None), (2.5, False), (3, None)]
    assert after(*looks) == (1, True)


def test_a_stop_between_two_looks_is_noticed():
    assert after((0.5, None), (0.55, False)) == (0.5, True)


def test_a_frozen_job_is_noticed_without_any_signal():
    assert after((0.5, None), (60, None), (60.5, None)) == (1, True)


def test_each_change_of_a_real_child_is_told_once():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        told = [stop_or_continuation(child.pid)]
        for number, change in ((signal.SIGSTOP, os.WSTOPPED), (signal.SIGCONT, os.WCONTINUED)):
            child.send_signal(number)
            os.waitid(os.P_PID, child.pid, change | os.WNOWAIT)
            told += [stop_or_continuation(child.pid), stop_or_continuation(child.pid)]
    assert [*told, stop_or_continuation(child.pid)] == [None, True, None, False, None, None]


def suspended_child(monkeypatch, suspensions, phase="measure"):
    class Child:
        asked = 0

        def __init__(self, interrupts, variables):
            pass

        def ask(self, settings, name, *arguments):
            if name == "open":
                return {"kind": "cpu", "name": "CPU", "memory_gb": 1}
            self.asked += 1
            self.suspended_in = {phase} if self.asked <= suspensions else set()
            return self.asked

    monkeypatch.setattr(child_process, "ChildProcess", Child)
    return PersistentChild("cpu", Measure(1), None)


@pytest.mark.parametrize("suspensions", [0, 2])
def test_the_first_answer_without_a_suspension_counts(monkeypatch, suspensions):
    assert suspended_child(monkeypatch, suspensions).ask_for_times("measure") == suspensions + 1


def test_a_setup_that_is_always_suspended_costs_no_time_that_was_not(monkeypatch):
    assert suspended_child(monkeypatch, 100, "setup").ask_for_times("measure") == 2


def test_a_point_that_is_always_suspended_gets_no_time(monkeypatch):
    with pytest.raises(Failed, match="suspended in each of 5 tries") as failure:
        suspended_child(monkeypatch, 100).ask_for_times("measure")
    assert failure.value.outcome["status"] == "error"
