"""`torch.ops.seqsweep.fftconv`: a backend's kernels as one op with gradients.

It takes operands that `sweep.ops.fftconv` has checked, and a backend that has `convolve`. With
`auto` it chooses anew in each pass, so that a compiled graph's sizes can stay symbolic.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.backends import BackendError
from sweep.backends.fftconv import FAMILY, TORCH_FFT
from sweep.core.status import Status
from sweep.ops.dispatch.availability import load_failure
from sweep.ops.dispatch.gradients import differentiable
from sweep.ops.dispatch.operands import in_dtype
from sweep.ops.dispatch.selection import Setting, choose, implementation
from sweep.ops.long_conv.geometry import Window, reached_taps
from sweep.ops.long_conv.kernels import Convolve, Differentiate, Gradients, gradients_by_convolving


def call_settings(
    u_shape: Sequence[int], h_shape: Sequence[int], causal: bool, backward: bool
) -> dict[str, Setting]:
    """What a backend's limits need to know of a call, beside its dtype and extents."""
    return {
        "hidden_dim": u_shape[1],
        "taps": tuple(h_shape[2:]),
        "per_sample_filter": h_shape[0] != 1,
        "causal": causal,
        "backward": backward,
    }


def choose_for(u: Tensor, h: Tensor, causal: bool, requested: str, backward: bool) -> str:
    """The backend that `requested` stands for in this call."""
    settings = call_settings(u.shape, h.shape, causal, backward)
    return choose("fftconv", requested, u.device, u.dtype, u.shape[2:], **settings)


def _forward(u: Tensor, h: Tensor, shortcut: Tensor | None, causal: bool, backend: str) -> Tensor:
    window, reached = _geometry(u.shape, h.shape, causal)
    convolve, _ = _loaded(
        choose_for(u, h, causal, backend, False) if backend == "auto" else backend
    )
    return convolve(u, _taps_in(h, reached), shortcut, window, u.dtype)


def _backward(
    grad: Tensor,
    u: Tensor,
    h: Tensor,
    shortcut: Tensor | None,
    causal: bool,
    backend: str,
    needed: Sequence[bool],
) -> list[Tensor]:
    """The gradients that are needed, each with its operand's shape and dtype."""
    window, reached = _geometry(u.shape, h.shape, causal)
    chosen = choose_for(u, h, causal, backend, True) if backend == "auto" else backend
    _, differentiate = _loaded(chosen)
    grad_u, grad_h, grad_shortcut = differentiate(
        grad, u, _taps_in(h, reached), shortcut, window, needed
    )
    if grad_h is not None and reached is not None:
        margins = [(s.start, count - s.stop) for s, count in zip(reached, h.shape[2:], strict=True)]
        grad_h = F.pad(grad_h, [side for margin in reversed(margins) for side in margin])
    results = zip((grad_u, grad_h, grad_shortcut), (u, h, shortcut), needed, strict=True)
    return [
        in_dtype(gradient, operand.dtype).contiguous()
        for gradient, operand, wanted in results
        if wanted and gradient is not None and operand is not None
    ]


@functools.lru_cache(maxsize=1024)
def _geometry(
    u_shape: torch.Size, h_shape: torch.Size, causal: bool
) -> tuple[Window, tuple[slice, ...] | None]:
    extents, taps = tuple(u_shape[2:]), h_shape[2:]
    reached = reached_taps(extents, taps, causal)
    if reached is not None:
        taps = torch.Size(s.stop - s.start for s in reached)
    return Window.of(extents, taps, causal), reached


def _taps_in(h: Tensor, reached: tuple[slice, ...] | None) -> Tensor:
    return h if reached is None else h[:, :, *reached]


@functools.cache
def _loaded(backend: str) -> tuple[Convolve, Differentiate]:
    """A graph from the compiler's cache calls the op in a process that has loaded no library."""
    found = implementation("fftconv", backend) if backend in FAMILY.names else None
    if found is None or found.convolve is None:
        raise ValueError(f"seqsweep::fftconv runs auto or a backend with kernels, not {backend!r}")
    if failure := load_failure(FAMILY[backend]):
        raise BackendError(
            f"fftconv cannot run with backend={backend!r}. {failure}", Status.UNAVAILABLE
        )
    by_convolving = functools.partial(gradients_by_convolving, found.convolve)
    return found.convolve, found.gradients or by_convolving


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor | None = None) -> None:
    u, h, shortcut, ctx.causal, ctx.backend = inputs
    ctx.save_for_backward(u, h, shortcut)


def _gradients(
    backward: Callable[..., list[Tensor]], ctx: Any, grad: Tensor
) -> tuple[*Gradients, None, None]:
    needed, backend = list(ctx.needs_input_grad[:3]), ctx.backend
    if torch.is_grad_enabled():
        # These gradients are to be differentiated in turn, which only PyTorch's transforms allow.
        backward, backend = _backward, TORCH_FFT.name
    found = iter(backward(grad, *ctx.saved_tensors, ctx.causal, backend, needed))
    grad_u, grad_h, grad_shortcut = [next(found) if wanted else None for wanted in needed]
    return grad_u, grad_h, grad_shortcut, None, None


def _result(u: Tensor, h: Tensor, shortcut: Tensor | None, causal: bool, backend: str) -> Tensor:
    return u.new_empty(u.shape)


def _results_of_backward(
    grad: Tensor,
    u: Tensor,
    h: Tensor,
    shortcut: Tensor | None,
    causal: bool,
    backend: str,
    needed: Sequence[bool],
) -> list[Tensor]:
    operands = zip((u, h, shortcut), needed, strict=True)
    return [x.new_empty(x.shape) for x, wanted in operands if wanted and x is not None]


# It takes the arguments of `_forward`.
fftconv_kernels = differentiable(
    "fftconv",
    _forward,
    _backward,
    fakes=(_result, _results_of_backward),
    save=_save,
    gradients=_gradients,
)
