import os

import pytest

from support.command import Sweep


def pytest_collection_modifyitems(items):
    wanting = [item for item in items if item.get_closest_marker("gpu")]
    if wanting:
        import torch

        if not torch.cuda.is_available():
            for item in wanting:
                item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture
def sweep(tmp_path):
    """The real command, in an empty working directory, on this machine's CPU."""
    command = Sweep(tmp_path, dict(os.environ, SWEEP_CLUSTER="local", CUDA_VISIBLE_DEVICES=""))
    yield command
    command.close()
