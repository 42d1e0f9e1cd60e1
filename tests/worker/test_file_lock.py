"""Locks, on file systems with and without flock."""

import errno
import fcntl

import pytest

from support.planning import experiment
from sweep.control.doctor import examine
from sweep.control.start import start
from sweep.core.errors import InputError, SweepError
from sweep.worker.file_lock import file_lock


@pytest.fixture
def no_flock(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", refuse)


def test_a_held_lock_is_waited_for_only_so_long(tmp_path):
    path = tmp_path / "run.lock"
    with path.open("w") as held:  # as an earlier release holds it
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(SweepError, match=r"held it for 0\.1 s\.$"), file_lock(path, 0.1):
            pass
    with file_lock(path, 1), path.open() as other, pytest.raises(BlockingIOError):
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_without_flock_a_marker_is_the_lock_and_a_waiter_names_it(tmp_path, no_flock):
    path = tmp_path / "run.lock"
    path.touch()  # by a host that has flock
    waiter = pytest.raises(SweepError, match=rf"no flock, .* delete {tmp_path}/run\.held$")
    with file_lock(path, 1), waiter, file_lock(path, 0.1):
        pass
    assert list(tmp_path.iterdir()) == [path]


def test_a_local_run_is_refused_without_flock_and_doctor_says_so(workdir, no_flock):
    asked = experiment("+experiment=reach_hidden8", "max_seq_len=16")
    with pytest.raises(InputError, match=r"^output: .* has no flock"):
        start(asked)
    assert list(workdir.iterdir()) == []
    [fault] = [found for found in examine(asked.plan.cluster) if found.verdict == "fault"]
    assert "has no flock" in fault.text
