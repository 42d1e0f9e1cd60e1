"""A layer trains under DDP and FSDP as it does whole. One start of two ranks serves all tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.layers import LAYERS
from support.sharding import RANKS, WAYS


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "support.sharding", folder]
    subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, check=True, timeout=300)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(RANKS)]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_sharded_layer_takes_the_step_of_a_whole_one(ranks, name, way):
    for found in ranks:
        assert isinstance(found[name][way], list), found[name][way]
        before, after, moved = found[name][way]
        assert max(before, after) < 1e-9 < 1e-4 < moved
