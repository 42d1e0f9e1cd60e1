"""Runs the lowering passes without Inductor, and lets a CPU stand in for a card with a kernel."""

import contextlib
from dataclasses import replace

import pytest
import torch
from torch._dynamo.backends.debugging import aot_eager

from support.backends import implement
from support.long_conv import standing_in
from support.tensor_errors import relative_error
from sweep import lowering
from sweep.backends import FAMILIES, Family
from sweep.backends.fftconv import NATIVE_CUFFT, TORCH_FFT
from sweep.backends.shared.backend import Limit
from sweep.lowering.hook import lower
from sweep.ops.long_conv.kernels import LongConv
from sweep.ops.long_conv.pytorch import convolve_torch


def lowered(function, *, traced=False, **settings):
    """The rewritten graph, run as it is or, if `traced`, through AOTAutograd as Inductor does."""

    def compiler(module, inputs):
        for part in module.modules():
            if isinstance(part, torch.fx.GraphModule):
                lower(part.graph)
                part.graph.lint()
                part.recompile()
        return aot_eager(module, inputs) if traced else module

    torch.compiler.reset()
    return torch.compile(function, backend=compiler, fullgraph=True, **settings)


@contextlib.contextmanager
def counting():
    """A dict that afterwards holds the rewrites and the skips inside."""
    before, counts = lowering.stats(), {}
    yield counts
    for kind, after in lowering.stats().items():
        counts |= after - before[kind]


def assert_agrees(compiled, function, *inputs, limit=1e-5, mode=contextlib.nullcontext):
    """In the result and in the gradient of each input that requires one."""
    sides = []
    for form in (compiled, function):
        copies = [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]
        with mode():
            y = form(*copies)
        slope = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(y)
        trained = [x for x in copies if x.requires_grad]
        sides.append([y, *(torch.autograd.grad(y, trained, slope) if y.requires_grad else ())])
    for actual, expected in zip(*sides, strict=True):
        assert actual.dtype == expected.dtype
        assert relative_error(actual, expected) < limit


@contextlib.contextmanager
def with_a_kernel():
    """`auto` has one kernel, for up to 64 tokens an axis. Yields the signals that it gets."""
    signals = []

    def convolve(u, *rest):
        signals.append(u)
        return convolve_torch(u, *rest)

    short = Limit("takes at most 64 tokens an axis", lambda p, _: p["resolution"] <= 64)
    kernel = replace(NATIVE_CUFFT, limits=(*NATIVE_CUFFT.limits, short))
    family = Family(
        FAMILIES["fftconv"].bench, (kernel, TORCH_FFT), {"auto": (kernel.name, TORCH_FFT.name)}
    )
    with standing_in(), pytest.MonkeyPatch.context() as patch:
        patch.setitem(FAMILIES, "fftconv", family)
        implement(patch, "fftconv", kernel.name, LongConv(convolve=convolve))
        yield signals
