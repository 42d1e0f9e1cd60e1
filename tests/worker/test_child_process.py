import itertools
import threading

import psutil
import pytest

from sweep.core.plan import Measure
from sweep.worker import host_memory
from sweep.worker.child_process import ChildProcess, Died, Failed


class NoInterrupts:
    def check(self):
        pass


@pytest.fixture
def child():
    before = set(psutil.Process().children())
    started = ChildProcess(NoInterrupts())
    [started.process] = set(psutil.Process().children()) - before
    yield started
    started.stop()


def open_cpu(child, **settings):
    return child.ask(Measure(1, **settings), "open", "cpu")


def test_a_child_is_stopped_before_the_host_would_swap(child, monkeypatch):
    monkeypatch.setattr(host_memory, "available_bytes", lambda: 2**20)
    with pytest.raises(Failed, match="of the host's") as failure:
        open_cpu(child)
    assert failure.value.outcome["status"] == "oom"


def test_setup_has_a_limit_of_its_own(child):
    with pytest.raises(Failed, match=r"setup ran past measure.setup_limit_s=0.01") as failure:
        open_cpu(child, setup_limit_s=0.01)
    assert failure.value.outcome["status"] == "timeout"


@pytest.mark.parametrize(
    ("kills", "raised"), [(itertools.repeat(0), Died), (itertools.count(), Failed)]
)
def test_sigkill_is_out_of_memory_only_if_the_kernel_counted_a_kill(
    child, monkeypatch, kills, raised
):
    monkeypatch.setattr(host_memory, "oom_kills", lambda: next(kills))
    threading.Timer(0.1, child.process.kill).start()
    with pytest.raises(raised, match="OOM killer" if raised is Failed else "SIGKILL"):
        open_cpu(child)
