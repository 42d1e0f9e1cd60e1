import ast
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import sweep.workloads
from support.tensor_errors import relative_error
from sweep.workloads.attention import reference as attention
from sweep.workloads.fftconv import reference as fftconv
from sweep.workloads.hyena import reference as hyena
from sweep.workloads.mamba import reference as mamba

GOLDEN = Path(__file__).parents[1] / "golden"


def golden(name):
    tensors = {k: torch.from_numpy(v) for k, v in np.load(GOLDEN / f"{name}.npz").items()}
    x, y = tensors.pop("x"), tensors.pop("y").flatten(1, -2)
    return {key: weight.double() for key, weight in tensors.items()}, x, y


def whole(pieces):
    return torch.cat(list(pieces), dim=1)


@pytest.fixture(params=["one piece", "many pieces"], autouse=True)
def piece_size(request, monkeypatch):
    if request.param == "many pieces":
        for module in (attention, fftconv, hyena, mamba):
            monkeypatch.setattr(module, "piece_elements", lambda device: 100)
        monkeypatch.setattr(attention, "QUERY_BLOCK", 10)


@pytest.mark.parametrize("name", ["1d", "1d_double", "1d_odd", "2d", "2d_double", "3d"])
def test_hyena_reference_gives_the_peers_output(name):
    weights, x, y = golden(f"hyena_{name}")
    grid = "double" if "double" in name else "single"
    assert relative_error(whole(hyena.hyena(weights, x, grid, causal=x.ndim == 3)), y) < 1e-4


@pytest.mark.parametrize("name", ["2d_rope", "3d_norope"])
def test_attention_reference_gives_the_golden_output(name):
    weights, x, y = golden(f"attention_{name}")
    positions = torch.arange(y.shape[1])
    assert relative_error(whole(attention.attention(weights, x, 2, False, positions)), y) < 1e-4


def test_attention_reference_gives_single_positions():
    weights, x, y = golden("attention_2d_rope")
    positions = torch.tensor([0, 5, 6, 31, 48])
    sampled = whole(attention.attention(weights, x, 2, False, positions))
    assert relative_error(sampled, y[:, positions]) < 1e-4


def test_causal_attention_is_attention_over_the_tokens_so_far():
    weights, x, _ = golden("attention_2d_rope")
    x = x.flatten(1, 2)
    causal = whole(attention.attention(weights, x, 2, True, torch.arange(49)))
    for position in (0, 17, 48):
        prefix = x[:, : position + 1]
        last = whole(attention.attention(weights, prefix, 2, False, torch.tensor([position])))
        assert relative_error(causal[:, position], last[:, 0]) < 1e-12


def test_mamba_reference_gives_the_output_of_mamba_ssm():
    weights, x, y = golden("mamba_2d")
    assert relative_error(whole(mamba.mamba(weights, x, causal=False)), y) < 3e-3


def test_mamba_reference_is_the_recurrence_token_by_token():
    weights, x, _ = golden("mamba_2d")
    w = {name.removeprefix("core_layer."): weight for name, weight in weights.items()}
    tokens = x.flatten(1, 2).double()
    gate, signal, dt = F.linear(tokens, w["in_proj.weight"]).split([16, 272, 2], -1)
    signal = F.conv1d(F.pad(signal.mT, (3, 0)), w["conv1d.weight"], w["conv1d.bias"], groups=272)
    u, b, c = F.silu(signal.mT).split([16, 128, 128], -1)
    u, steps = u.unflatten(-1, (2, 8)), F.softplus(dt + w["dt_bias"])[..., None, None]
    state, ys = torch.zeros(2, 2, 8, 128, dtype=torch.float64), []
    for t in range(tokens.shape[1]):
        state = state * (-steps[:, t] * w["A_log"].exp()[:, None, None]).exp()
        state = state + steps[:, t] * u[:, t, :, :, None] * b[:, t, None, None]
        ys.append((state * c[:, t, None, None]).sum(-1) + w["D"][:, None] * u[:, t])
    y = F.rms_norm(torch.stack(ys, 1).flatten(2) * F.silu(gate), (16,), w["norm.weight"], 1e-5)
    expected = F.linear(y, w["out_proj.weight"])
    assert relative_error(whole(mamba.mamba(weights, x, causal=True)), expected) < 1e-10


def test_no_reference_imports_the_code_that_it_checks():
    paths = list(Path(sweep.workloads.__file__).parent.glob("*/reference.py"))
    assert len(paths) >= 3
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not any(part in ast.unparse(node) for part in ("sweep.layers", "sweep.ops"))
