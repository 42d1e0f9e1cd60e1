import os

import pytest

from support.planning import experiment
from sweep.control.follow import follow
from sweep.control.start import start
from sweep.core.device import CARDS, Device
from sweep.core.errors import InputError
from sweep.launch.gpus import Gpu, select

H100 = CARDS["h100"].device
GPUS = [Gpu(f"GPU-{name}", H100) for name in ("aa", "ab", "cc")]


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, [0, 1, 2]),
        ("", []),
        ("-1", []),
        ("2,0", [2, 0]),
        ("1,7,0", [1]),
        ("GPU-c, GPU-a", [2]),
    ],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(visible, expected):
    assert select(GPUS, visible) == [GPUS[index] for index in expected]


def test_each_gpu_gets_a_worker_of_its_own_on_the_cores_near_it(workdir, monkeypatch):
    cpus = max(os.sched_getaffinity(0)), min(os.sched_getaffinity(0))
    gpus = [Gpu(gpu.selector, H100, frozenset([cpu])) for gpu, cpu in zip(GPUS, cpus, strict=False)]
    monkeypatch.setattr("sweep.launch.local.visible_gpus", lambda: gpus)
    monkeypatch.setattr("sweep.launch.cores._physical_cores", lambda _: [{cpu} for cpu in {*cpus}])
    (workdir / "where.py").write_text(
        "import os\ndef layer():\n"
        "    raise RuntimeError(os.environ['CUDA_VISIBLE_DEVICES'], os.sched_getaffinity(0))"
    )
    asked = experiment(
        yaml="""
        workloads: {where: {module: {_target_: where.layer}}}
        params: {resolution: 4, hidden_dim: [1, 2]}
        """
    )
    # The two cards are made up, so their workers are told to measure on the CPU.
    monkeypatch.setattr("sweep.launch.local.LocalLauncher.device", CARDS["cpu"].device)
    details = [row["detail"] for row in follow(start(asked))]
    for gpu in gpus:
        assert sorted(str((gpu.selector, {*gpu.near})) in text for text in details) == [False, True]


def test_a_card_that_is_not_known_is_named_with_the_one_that_stands_in(
    workdir, monkeypatch, caplog
):
    unknown = Gpu("GPU-aa", Device("cuda", "NVIDIA H20", 96, (9, 0)))
    monkeypatch.setattr("sweep.launch.local.visible_gpus", lambda: [unknown])
    experiment("+experiment=reach_hidden8", "max_seq_len=16")
    [note] = caplog.messages
    assert "rates of the NVIDIA H20, so its estimates take those of the NVIDIA H100" in note


def test_a_gpu_run_that_finds_no_gpu_never_times_the_cpu(workdir, monkeypatch):
    monkeypatch.setattr("sweep.launch.local.visible_gpus", lambda: GPUS[:1])
    started = start(experiment("+experiment=reach_hidden8", "max_seq_len=16"))
    assert list(follow(started)) == []
    [fault] = started.run.read_faults(1)
    assert "planned for a GPU, but torch" in fault


def test_mixed_cards_are_refused(workdir, monkeypatch):
    mixed = [GPUS[0], Gpu("GPU-dd", CARDS["a100"].device)]
    monkeypatch.setattr("sweep.launch.local.visible_gpus", lambda: mixed)
    with pytest.raises(InputError, match="several models of GPU"):
        start(experiment("+experiment=reach_hidden8"))
    assert list(workdir.iterdir()) == []
