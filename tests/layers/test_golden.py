from pathlib import Path

import numpy as np
import pytest
import torch

from support.tensor_errors import relative_error
from sweep.layers import Attention, Hyena, Mamba

GOLDEN = Path(__file__).parents[1] / "golden"
CASES = {
    "hyena_1d": (lambda: Hyena(8, 1), 1e-4),
    "hyena_1d_odd": (lambda: Hyena(8, 1), 1e-4),
    "hyena_1d_double": (lambda: Hyena(8, 1, grid="double"), 1e-4),
    "hyena_2d": (lambda: Hyena(8, 2), 1e-4),
    "hyena_2d_double": (lambda: Hyena(8, 2, grid="double"), 1e-4),
    "hyena_3d": (lambda: Hyena(8, 3), 1e-4),
    "attention_2d_rope": (lambda: Attention(16, 2, 2), 1e-4),
    "attention_3d_norope": (lambda: Attention(8, 3, 2), 1e-4),
    "mamba_2d": (lambda: Mamba(8, headdim=8), 3e-3),
}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", CASES)
def test_a_layer_loads_the_peers_checkpoint_and_gives_its_output(name, device):
    build, limit = CASES[name]
    tensors = {key: torch.from_numpy(a) for key, a in np.load(GOLDEN / f"{name}.npz").items()}
    x, y = tensors.pop("x"), tensors.pop("y")
    layer = build()
    layer.load_state_dict(tensors)
    with torch.inference_mode():
        assert relative_error(layer.to(device)(x.to(device)).cpu(), y) < limit
