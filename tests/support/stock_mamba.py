"""Two ways to run the backends `mamba_ssm` and `segmented` on a CPU."""

import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from support.triton_kernels import interpreting
from sweep.ops.mamba.scan import selective_scan

FUSED_MODULE = "mamba_ssm.ops.triton.ssd_combined"


@contextmanager
def imitated():
    """With mamba-ssm's fused function written out in PyTorch. It needs no package."""
    module = SimpleNamespace(mamba_split_conv1d_scan_combined=_fused)
    with _any_backend() as patch:
        patch.setitem(sys.modules, FUSED_MODULE, module)
        yield module


@contextmanager
def interpreted():
    """With the real package: its Triton kernels interpreted, its CUDA conv by its own reference."""
    module = pytest.importorskip(FUSED_MODULE)
    kernels = pytest.importorskip("causal_conv1d_cuda")
    from triton.runtime.autotuner import Autotuner

    def run_last_config(tuner, *arguments, **named):
        tuner.configs = tuner.configs[-1:]
        return run(tuner, *arguments, **named)

    run, card = Autotuner.run, SimpleNamespace(multi_processor_count=2)
    with _any_backend() as patch, interpreting():
        patch.setattr(Autotuner, "run", run_last_config)
        patch.setattr(torch.cuda, "device", lambda index: nullcontext())
        patch.setattr(torch.cuda, "get_device_properties", lambda device: card)
        patch.setattr(kernels, "causal_conv1d_fwd", _conv_forward)
        patch.setattr(module, "causal_conv1d_bwd_function", _conv_backward)
        yield module


@contextmanager
def _any_backend():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "sweep.layers.mamba_block.choose", lambda workload, requested, *_, **__: requested
        )
        patch.setattr("sweep.workloads.mamba.bench.TUNING_TOKENS", 16)
        yield patch


def _fused(projected, conv, conv_bias, step_bias, rate, skip, *, headdim, initial_states, **named):
    heads, inner = len(skip), len(skip) * headdim
    gate, signal, step = projected.split([inner, len(conv), heads], dim=-1)
    _check_conv_operand(signal.mT)
    with torch.autocast("cpu", enabled=False):
        signal = F.pad(signal.mT.to(conv.dtype), (3, 0))
        signal = F.silu(F.conv1d(signal, conv.unsqueeze(1), conv_bias, groups=len(conv))).mT
        x, b, c = signal.tensor_split([inner, (inner + len(conv)) // 2], dim=-1)
        x, step = x.unflatten(-1, (heads, headdim)), F.softplus(step + step_bias)
        if initial_states is None:
            initial_states = x.new_zeros(len(x), heads, headdim, b.shape[-1])
        start = initial_states.permute(0, 3, 1, 2)
        y, state = selective_scan(x * step.unsqueeze(-1), step * rate, b, c, start)
        y = (y + x * skip.unsqueeze(-1)).flatten(2) * F.silu(gate)
        y = F.rms_norm(y, (inner,), named["rmsnorm_weight"], named["rmsnorm_eps"])
        return F.linear(y.to(projected.dtype), named["outproj_weight"]), state.permute(0, 2, 3, 1)


def _check_conv_operand(x):
    """What causal-conv1d's C++ asks of `[B, C, L]` with channels last, and its 16-byte loads."""
    assert x.stride(1) == 1
    assert [x.shape[1] % 8, x.stride(0) % 8, x.stride(2) % 8, x.data_ptr() % 16] == [0] * 4


def _conv(x, weight, bias):
    from causal_conv1d.causal_conv1d_interface import causal_conv1d_ref

    _check_conv_operand(x)
    assert bias.dtype == weight.dtype
    with torch.autocast("cpu", enabled=False):
        return causal_conv1d_ref(x, weight, bias, activation="silu")


def _conv_forward(x, weight, bias, sequences, state, out, last_state, silu):
    _check_conv_operand(out)
    out.copy_(_conv(x, weight, bias))


def _conv_backward(x, weight, bias, upstream, sequences, state, last_upstream, dx, *_):
    _check_conv_operand(upstream)
    with torch.enable_grad():
        leaves = [tensor.detach().requires_grad_() for tensor in (x, weight, bias)]
        of_x, *others = torch.autograd.grad(_conv(*leaves), leaves, upstream)
    return dx.copy_(of_x), *others, None
