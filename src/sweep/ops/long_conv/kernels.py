"""What a backend of the long convolution supplies, and the gradients that follow from it.

Along each axis, for R values of `u`, K taps of `h` and a window from s,

    y[n]      = sum over k of h[k] u[n + s - k]
    grad_u[m] = sum over k of h[k] grad[m - s + k]
    grad_h[k] = sum over n of grad[n] u[n + s - k]

So `grad_u` is the window from K - 1 - s of `grad` convolved with the reversed `h`, and `grad_h` the
window from R - 1 - s of `grad` convolved with the reversed `u`. All three need a transform of the
same size, R + max(s, K - 1 - s).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from sweep.ops.long_conv.geometry import Window

Gradients = tuple[Tensor | None, Tensor | None, Tensor | None]  # of u, h and the shortcut
Convolve = Callable[[Tensor, Tensor, Tensor | None, Window, torch.dtype], Tensor]
Differentiate = Callable[[Tensor, Tensor, Tensor, Tensor | None, Window, Sequence[bool]], Gradients]
Sizes = Callable[[Window, Sequence[int], torch.device], Sequence[int]]


class Traced(Protocol):
    def __call__(
        self, u: Tensor, h: Tensor, shortcut: Tensor | None, *, causal: bool
    ) -> Tensor: ...


class LongConv(NamedTuple):
    """One backend. It has `traced`, or `convolve`, or both.

    `traced` is `fftconv` in calls that autograd and the compiler see into, as into a user's code.

    `convolve(u, h, shortcut, window, dtype)` becomes one op with gradients. Its operands have any
    strides and floating dtypes, and fit `least_shape`. It returns a new contiguous
    `[B, C, *window.extents]` of `dtype`. A shortcut comes only with a window of u's extents that
    starts within the filter, so it may be added to the tap at `window.starts`.

    `gradients(grad, u, h, shortcut, window, needed)` returns new tensors of the operands' shapes,
    in any floating dtype, for those that are `needed`. A backend that has it is only ever asked to
    convolve for a window of u's extents, into u's dtype.

    `sizes(window, taps, device)` are those of its transforms, for a row's `variant`.
    """

    traced: Traced | None = None
    convolve: Convolve | None = None
    gradients: Differentiate | None = None
    sizes: Sizes | None = None


def smooth_sizes(window: Window, taps: Sequence[int], _: torch.device) -> Sequence[int]:
    """`LongConv.sizes` of a backend that calls an FFT library."""
    return window.transform_shape(window.extents, taps)


def gradients_by_convolving(
    convolve: Convolve,
    grad: Tensor,
    u: Tensor,
    h: Tensor,
    shortcut: Tensor | None,
    window: Window,
    needed: Sequence[bool],
) -> Gradients:
    """The backward pass as one convolution for `u`, and one for `h` and the shortcut."""
    axes, taps = tuple(range(2, u.ndim)), tuple(h.shape[2:])
    wide = torch.promote_types(u.dtype, torch.float32)

    def mirrored(sizes: Sequence[int]) -> tuple[int, ...]:
        return tuple(size - 1 - start for size, start in zip(sizes, window.starts, strict=True))

    grad_u = grad_h = grad_shortcut = None
    # The filter's comes first, so that its value for each sample is freed before `grad_u` exists.
    if needed[1]:
        grad_h = convolve(grad, u.flip(axes), None, Window(mirrored(window.extents), taps), wide)
        if needed[2]:
            grad_shortcut = window.center_of(grad_h).sum(0)
        if h.shape[0] != u.shape[0]:
            grad_h = grad_h.sum(0, keepdim=True)
    elif needed[2]:
        grad_shortcut = (grad.to(wide) * u).sum((0, *axes))
    if needed[0]:
        back = Window(mirrored(taps), window.extents)
        grad_u = convolve(grad, h.flip(axes), shortcut, back, u.dtype)
    return grad_u, grad_h, grad_shortcut
