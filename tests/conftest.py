import gc
import os

import pytest

from support.command import Sweep

pytest_plugins = ["support.emulator", "support.launches", "support.slurm_login", "support.pyxis"]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spares every later search for cycles the million objects that importing torch makes."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_unconfigure():
    gc.freeze()


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("gpu_memory"):
            item.add_marker(pytest.mark.xdist_group("gpu_memory"))
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="slow: give --slow"))
    wanting = [item for item in items if item.get_closest_marker("gpu")]
    if wanting:
        import torch

        if not torch.cuda.is_available():
            for item in wanting:
                item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(autouse=True)
def gpu_memory(request):
    """What torch keeps for its next allocation is lost to the other workers on the card."""
    if request.node.get_closest_marker("gpu"):
        import torch

        gc.collect()
        torch.cuda.empty_cache()
        needed = request.node.get_closest_marker("gpu_memory")
        if needed and torch.cuda.mem_get_info()[0] < needed.kwargs["gib"] * 2**30:
            pytest.skip(f"needs {needed.kwargs['gib']} GiB of free GPU memory")


@pytest.fixture(autouse=True)
def terminal_width():
    """The commands wrap their prose, and must do so alike wherever the tests run."""
    # Asking for `monkeypatch` here would have it undone last, after the fixtures that it overrides.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "100")
        yield


@pytest.fixture
def sweep(tmp_path):
    """The real command, in an empty working directory, on this machine's CPU."""
    command = Sweep(tmp_path, dict(os.environ, SWEEP_CLUSTER="local", CUDA_VISIBLE_DEVICES=""))
    yield command
    command.close()


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """The same setting as `sweep`, for calls within this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SWEEP_CLUSTER", "local")
    monkeypatch.setattr("sweep.launch.local.visible_gpus", list)
    for name in ("SBATCH_ACCOUNT", "SBATCH_PARTITION"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path
