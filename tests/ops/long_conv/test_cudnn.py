"""fftconv's backend `cudnn`: on a GPU the real package, and on a CPU a stand-in for it."""

import sys
from types import SimpleNamespace

import pytest
import torch

from support.long_conv import direct_convolution, fft_causal_conv1d, standing_in
from support.tensor_errors import relative_error
from sweep.backends import FAMILIES, BackendError
from sweep.ops import fftconv
from sweep.ops.dispatch import availability, selection

BACKEND = FAMILIES["fftconv"]["cudnn"]


@pytest.fixture
def install(monkeypatch):
    def forget():
        sys.modules.pop("sweep.ops.long_conv.cudnn", None)
        selection._implementation.cache_clear()

    def stand_in(version):
        package = SimpleNamespace(
            backend_version=lambda: version, backend_version_string=lambda: str(version)
        )
        ops = SimpleNamespace(fft_causal_conv1d=fft_causal_conv1d)
        for name, module in {"": package, ".ops": ops, ".ops.fft_causal_conv1d": ops}.items():
            monkeypatch.setitem(sys.modules, f"cudnn{name}", module)
        forget()

    yield stand_in
    forget()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, install):
    if request.param == "cuda":
        for module in BACKEND.imports:
            pytest.importorskip(module, exc_type=ImportError)
        yield "cuda"
        return
    install(92600)
    with standing_in():
        yield "cpu"


@pytest.mark.parametrize("filters", [1, 2])
def test_it_gives_the_causal_convolution_and_its_gradients(device, filters):
    torch.manual_seed(0)
    shapes = [(2, 4, 256), (filters, 4, 256), (4,)]
    inputs = [torch.randn(shape, device=device).bfloat16().requires_grad_() for shape in shapes]
    grad = torch.randn_like(inputs[0])
    y, exact = fftconv(*inputs, causal=True, backend="cudnn"), direct_convolution(*inputs, True)
    found = [y, *torch.autograd.grad(y, inputs, grad)]
    expected = [exact, *torch.autograd.grad(exact, inputs, grad.to(exact.dtype))]
    assert y.dtype == torch.bfloat16 and max(map(relative_error, found, expected)) < 2e-2


def test_it_refuses_a_centred_filter(device):
    u = torch.zeros(1, 4, 256, device=device)
    with pytest.raises(BackendError, match="is for causal 1D"):
        fftconv(u, u, backend="cudnn")


def test_it_is_unavailable_with_an_old_cudnn(install, monkeypatch):
    install(91900)
    monkeypatch.setattr(availability, "_load_failure", availability._load_failure.__wrapped__)
    assert "9.26 or later, and finds 91900" in availability.load_failure(BACKEND)
