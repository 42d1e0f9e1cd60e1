"""The long convolution's definition, and stand-ins that let a CPU run its GPU backends' Python."""

import contextlib
import itertools
import sys
from types import ModuleType

import pytest
import torch

from support.backends import implement
from sweep.backends import candidates
from sweep.core.device import CARDS
from sweep.ops.dispatch import selection
from sweep.ops.long_conv import cufft as long_conv_cufft
from sweep.ops.long_conv import op as long_conv_op
from sweep.ops.long_conv.kernels import LongConv
from sweep.ops.long_conv.pytorch import convolve_torch
from sweep.ops.short_conv.pytorch import causal_conv1d_torch


def direct_convolution(u, h, shortcut, causal):
    """Every tap's product, summed into the full result, which is then cropped."""
    u, h = u.double(), h.double()
    extents, taps = u.shape[2:], h.shape[2:]
    full = u.new_zeros(*u.shape[:2], *(r + k - 1 for r, k in zip(extents, taps, strict=True)))
    for tap in itertools.product(*map(range, taps)):
        window = [slice(t, t + r) for t, r in zip(tap, extents, strict=True)]
        full[(..., *window)] += u * h[(..., *(slice(t, t + 1) for t in tap))]
    starts = [0 if causal else k // 2 for k in taps]
    y = full[(..., *(slice(s, s + r) for s, r in zip(starts, extents, strict=True)))]
    return y if shortcut is None else y + u * shortcut.double().view(-1, *[1] * len(taps))


def placed(backend, *, on_gpu):
    """A value for the fixture `target`."""
    marks = [pytest.mark.gpu] if on_gpu else []
    device = "cuda" if on_gpu else "cpu"
    return pytest.param((device, backend), marks=marks, id=f"{backend}-{device}")


@contextlib.contextmanager
def running(device, backend):
    """On a GPU the real backend, if its package is there. On a CPU its stand-ins."""
    if device == "cuda" and backend.startswith("subq"):
        for module in candidates("fftconv", backend)[0].imports:
            pytest.importorskip(module, exc_type=ImportError)
    with contextlib.nullcontext() if device == "cuda" else standing_in():
        yield device, backend


@contextlib.contextmanager
def standing_in():
    """The CPU passes for an H100 on which every backend loads."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(selection, "describe", lambda _: CARDS["h100"].device)
        for module in (selection, long_conv_op):
            patch.setattr(module, "load_failure", lambda _: None)
        patch.setattr(long_conv_cufft, "transform_", _transform_)
        patch.setattr(long_conv_cufft, "convolve_", _convolve_)
        for backend in ("native_fused", "native_tiled"):  # The emulator runs the real ones.
            implement(patch, "fftconv", backend, LongConv(convolve=convolve_torch))
        implement(patch, "causal_conv1d", "native", causal_conv1d_torch)
        patch.setitem(sys.modules, "subquadratic_ops_torch", ModuleType("subquadratic_ops_torch"))
        for function in (fused_fft_conv2d, fft_conv2d, fft_conv1d, fft_causal_conv1d):
            module = ModuleType(f"subquadratic_ops_torch.{function.__name__}")
            setattr(module, function.__name__, function)
            patch.setitem(sys.modules, module.__name__, module)
        selection._choose.cache_clear()
        try:
            yield
        finally:
            selection._choose.cache_clear()


def _axes(planes):
    assert planes.dtype == torch.float32 and planes.is_contiguous()
    assert all(size % 2 == 0 for size in planes.shape[2:-1])
    return tuple(range(2, planes.ndim - 1))


def _transform_(planes):
    values = torch.view_as_complex(planes)
    values.copy_(torch.fft.fftn(values, dim=_axes(planes)))


def _convolve_(signal, spectrum):
    axes = _axes(signal)
    assert spectrum.shape[1] in (1, signal.shape[1])
    taps = torch.view_as_real(torch.fft.ifftn(torch.view_as_complex(spectrum), dim=axes))
    product = torch.fft.fftn(signal, dim=axes) * torch.fft.fftn(taps, dim=axes)
    signal.copy_(torch.fft.ifftn(product, dim=axes).real)


# What subquadratic-ops-torch 0.3.1 documents of its functions, and what they refuse.


def _circular(x, weight, sizes, starts):
    spectra = [torch.fft.rfftn(operand.float(), sizes) for operand in (x, weight)]
    kept = [slice(start, start + n) for start, n in zip(starts, x.shape[2:], strict=True)]
    return torch.fft.irfftn(spectra[0] * spectra[1], sizes)[:, :, *kept].to(x.dtype)


def fused_fft_conv2d(x, weight, fft_size):
    assert fft_size in (8, 16, 32, 64, 128) and x.dtype == weight.dtype
    assert max(x.shape[2:]) <= fft_size // 2 and max(weight.shape[2:]) <= fft_size
    return _circular(x, weight, [fft_size] * 2, [fft_size // 2] * 2)


def fft_conv2d(x, weight):
    assert x.dtype == weight.dtype == torch.float32 and x.ndim == 4
    return _same(x, weight)


def fft_conv1d(x, weight):
    assert x.dtype == weight.dtype and weight.ndim == 2 and 16 <= x.shape[2] <= 4096
    return _same(x, weight[None])


def fft_causal_conv1d(x, weight):
    assert x.dtype == weight.dtype and weight.ndim == 2
    return _circular(x, weight, [x.shape[2] + weight.shape[1]], [0])


def _same(x, weight):
    axes = list(zip(x.shape[2:], weight.shape[2:], strict=True))
    assert all(k <= 2 * n for n, k in axes)
    return _circular(x, weight, [2 * n for n, _ in axes], [k // 2 for _, k in axes])
