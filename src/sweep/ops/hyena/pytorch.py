"""For both forms of Hyena: its weights, its constants, and the steps written in PyTorch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.ops.dispatch.selection import in_forward_mode
from sweep.ops.long_conv.function import fftconv_on
from sweep.ops.short_conv.function import causal_conv1d_on

SHORT_TAPS = 3
NORM_EPS = 1e-5
RMS_EPS = 1e-6
L2_EPS = 1e-12
# The std of a Gaussian mask that is a tenth at coordinate 1, and of one that is 0.95 there.
TENTH_AT_ONE, _WIDEST_STD = ((-2 * math.log(value)) ** -0.5 for value in (0.1, 0.95))

_SAME_END = 1e-9  # far below what fp32 coordinates resolve
_REFINED_FROM = 1 << 19
_REFINED_SHARE = 64


class FilterWeights(NamedTuple):
    """All that the long convolution depends on: the filter network and the shortcut."""

    embed_weight: Tensor
    embed_bias: Tensor
    first_weight: Tensor
    first_bias: Tensor
    second_weight: Tensor
    second_bias: Tensor
    out_weight: Tensor
    out_bias: Tensor
    shortcut: Tensor
    std: Tensor | None = None  # of the gated form's mask, within its bounds

    @property
    def gated(self) -> bool:
        return self.std is not None

    def listed(self) -> list[Tensor]:
        """As an op takes them."""
        return [weight for weight in self if weight is not None]

    def reaching(self, ends: Sequence[float]) -> "FilterWeights":
        """The network that gives at coordinate 1 of each axis what this one gives at its end."""
        if all(abs(end - 1) < _SAME_END for end in ends):
            return self
        std = None if self.std is None else _scaled_rows(self.std, [1 / end for end in ends])
        return self._replace(embed_weight=_scaled_rows(self.embed_weight.T, ends).T, std=std)


def _scaled_rows(weight: Tensor, factors: Sequence[float]) -> Tensor:
    """In fp32. A tensor of the factors would be a copy from the host, which no graph captures."""
    if all(factor == factors[0] for factor in factors):
        return weight.float() * factors[0]
    return torch.stack([row * factor for row, factor in zip(weight.float(), factors, strict=True)])


class TokenWeights(NamedTuple):
    """The weights of the steps before and after the long convolution."""

    qkv: Tensor
    short_conv: Tensor
    norm_weight: Tensor
    norm_bias: Tensor | None  # in the plain form
    output_norm: Tensor | None  # in the gated form
    out: Tensor

    @classmethod
    def of(cls, listed: Sequence[Tensor], gated: bool) -> "TokenWeights":
        qkv, conv, norm, either, out = listed
        return cls(qkv, conv, norm, None if gated else either, either if gated else None, out)

    def listed(self) -> list[Tensor]:
        """As an op takes them."""
        return [weight for weight in self if weight is not None]


def grid_radii(extents: Sequence[int], grid: str) -> tuple[int, ...]:
    """Along each axis, the number of taps on either side of the filter's centre."""
    return tuple((extent - 1) // 2 if grid == "single" else extent - 1 for extent in extents)


def filter_taps(radii: Sequence[int], causal: bool) -> tuple[int, ...]:
    """The filter's extents."""
    return tuple(radius + 1 if causal else 2 * radius + 1 for radius in radii)


def refined_tokens(length: int, causal: bool, dtype: torch.dtype) -> int:
    """How many tokens at the start of a sequence to convolve again, on their own.

    A transform spreads its rounding error evenly, but a causal output starts far smaller than it
    ends. From about a million tokens that would put the first ones 1e-4 off, which only fp32 shows.
    """
    needed = causal and dtype == torch.float32 and length >= _REFINED_FROM
    return length // _REFINED_SHARE if needed else 0


def axis_coordinates(radius: int, step: float | None, causal: bool, like: Tensor) -> Tensor:
    """Those of the taps along one axis: `step` apart, or else spread from -1 to 1.

    They are in at least fp32, and as exact near 0 as that allows, which a narrow mask needs.
    """
    dtype = torch.promote_types(like.dtype, torch.float32)
    offsets = torch.arange(0 if causal else -radius, radius + 1, device=like.device).to(dtype)
    if step is not None:
        return offsets * step
    return offsets / radius if radius else offsets - 1


def gaussian_bounds(step: float) -> tuple[float, float]:
    """The least and greatest std: the mask is a tenth at the next tap, or 0.95 at coordinate 1."""
    return min(TENTH_AT_ONE * step, _WIDEST_STD), _WIDEST_STD


def bounded(std: Tensor, bounds: tuple[float, float]) -> Tensor:
    """Past a bound it keeps the gradient that it has at the bound, so that it can come back.

    nvSubquadratic also overwrites the weight with the bound. Our bounds can depend on the input, so
    the weight is left alone.
    """
    if not (torch.is_grad_enabled() or in_forward_mode()):
        return std.clamp(*bounds)
    return std.detach().clamp(*bounds) + (std - std.detach())


def short_conv(
    backend: str, x: Tensor, weight: Tensor, bias: Tensor | None, causal: bool
) -> Tensor:
    """Of `[B, C, *R]`. `backend` is one of `causal_conv1d`'s."""
    if causal:
        return causal_conv1d_on(backend, x, weight.squeeze(1), bias)
    conv = (F.conv1d, F.conv2d, F.conv3d)[x.ndim - 3]
    return conv(x.contiguous(), weight, bias, padding=SHORT_TAPS // 2, groups=x.shape[1])


def long_conv(
    backend: str, u: Tensor, h: Tensor, shortcut: Tensor | None, causal: bool, dtype: torch.dtype
) -> Tensor:
    """`fftconv`, with its start as exact as a layer in `dtype` needs it."""
    y = fftconv_on(backend, u, h, shortcut, causal)
    if count := refined_tokens(u.shape[2], causal, dtype):
        start = fftconv_on(backend, u[..., :count], h[..., :count], shortcut, causal)
        y = torch.cat([start, y[..., count:]], dim=-1)
    return y
