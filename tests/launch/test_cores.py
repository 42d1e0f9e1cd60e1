"""Which cores each worker gets."""

import os

import pynvml
import pytest

from sweep.launch import cores, gpus

FIRST, SECOND = frozenset(range(72)), frozenset(range(72, 144))
UNKNOWN = frozenset()


def spans(*pairs):
    return [set(range(*pair)) for pair in pairs]


@pytest.mark.parametrize(
    ("allowed", "near", "expected"),
    [
        (
            range(144),
            [FIRST, FIRST, SECOND, SECOND],
            spans((0, 36), (36, 72), (72, 108), (108, 144)),
        ),
        (range(144), [SECOND], [SECOND]),
        (range(64, 80), [SECOND, FIRST], spans((72, 80), (64, 72))),
        (range(16), [SECOND, FIRST], spans((8, 16), (0, 8))),
        (range(71, 79), [FIRST], spans((71, 75))),
        (range(6), [UNKNOWN] * 3, spans((0, 2), (2, 4), (4, 6))),
        (range(2), [FIRST] * 3, spans((0, 2)) * 3),
    ],
)
def test_workers_get_cores_of_their_own_and_near_ones_first(allowed, near, expected):
    assert cores.share([{cpu} for cpu in allowed], near) == expected


def test_the_threads_of_a_core_go_to_one_worker(tmp_path, monkeypatch):
    for cpu in range(4):
        (folder := tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(f"{cpu % 2},{cpu % 2 + 2}\n")
    monkeypatch.setattr(cores, "TOPOLOGY", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    assert cores.cores_for([UNKNOWN] * 2) == [{0, 2}, {1}]


def test_nvmls_mask_is_read_across_its_words(monkeypatch):
    words = [1 << 63, 0b101]
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCpuAffinity", lambda _, n: [*words, *[0] * (n - 2)])
    assert gpus._near(None) == {63, 64, 66}


@pytest.mark.gpu
def test_a_real_gpus_worker_gets_cores_that_this_process_may_use():
    [cpus] = cores.cores_for([gpus.visible_gpus()[0].near])
    assert cpus and cpus <= os.sched_getaffinity(0)
