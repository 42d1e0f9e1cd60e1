"""The norms and the filter's linear layers. They compute in fp32 even if held in 16 bits."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sweep.layers.hyena.options import NONE, Options
from sweep.ops.hyena.pytorch import L2_EPS, NORM_EPS, RMS_EPS


class Wide(nn.Module):
    """Widens its weights to the dtype of its input."""


def call_wide(module: nn.Module, x: Tensor) -> Tensor:
    """Call it on `x`, which is in at least fp32. One from elsewhere gets its weights' dtype."""
    dtype = x.dtype
    if not (isinstance(module, Wide) or holds(module, Wide)):
        floating = [weight.dtype for weight in module.parameters() if weight.is_floating_point()]
        x = x.to(floating[0] if floating else dtype)
    y: Tensor = module(x)
    return y.to(dtype)


def holds(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether it is one, or a wrapper round one."""
    return any(isinstance(part, kind) for part in module.modules())


def _like(x: Tensor, weight: Tensor | None) -> Tensor | None:
    return None if weight is None else weight.to(x.dtype)


class FilterLinear(Wide, nn.Linear):
    """Its weights start uniform within `bound`, and its bias at zero."""

    def __init__(self, inputs: int, outputs: int, bias: bool, bound: float) -> None:
        self.bound = bound
        super().__init__(inputs, outputs, bias)

    def reset_parameters(self) -> None:
        super().reset_parameters()  # What it draws is part of what a seed gives.
        nn.init.uniform_(self.weight, -self.bound, self.bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight.to(x.dtype), _like(x, self.bias)
        if self.in_features > 3:
            return F.linear(x, weight, bias)
        # These are coordinates. A matrix product may be in TF32, which cannot tell them apart.
        y = x.new_zeros(()) if bias is None else bias
        for axis in range(self.in_features):
            y = torch.addcmul(y, x[..., axis, None], weight[:, axis])
        return y


# torch's own norms want each token's channels side by side. Where they are not, a few elementwise
# passes are quicker than that copy and, for a few channels, than torch's kernel.


class LayerNorm(Wide, nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        weight, bias = _like(x, self.weight), _like(x, self.bias)
        if x.is_contiguous() or weight is None or bias is None:
            return F.layer_norm(x, self.normalized_shape, weight, bias, self.eps)
        return torch.addcmul(bias, _unit_mean_square(x - x.mean(-1, True), self.eps), weight)


class RMSNorm(Wide, nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        weight = _like(x, self.weight)
        if x.is_contiguous() or weight is None or self.eps is None:
            return F.rms_norm(x, self.normalized_shape, weight, self.eps)
        return _unit_mean_square(x, self.eps) * weight


def _unit_mean_square(x: Tensor, eps: float) -> Tensor:
    return x * (x.square().mean(-1, True) + eps).rsqrt()


class GroupNorm(Wide, nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        return F.group_norm(
            x, self.num_groups, _like(x, self.weight), _like(x, self.bias), self.eps
        )


class L2Norm(Wide):
    eps = L2_EPS

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x, dim=-1, eps=self.eps)


def make_norm(kind: str, channels: int, options: Options) -> nn.Module | None:
    if kind == "layer":
        return LayerNorm(channels, options.norm_eps or NORM_EPS)
    if kind == "rms":
        return RMSNorm(channels, options.norm_eps or RMS_EPS)
    if kind == "group":
        return GroupNorm(options.norm_groups, channels, options.norm_eps or NORM_EPS)
    return None if kind == NONE else L2Norm()


def normed(norm: nn.Module | None, x: Tensor) -> Tensor:
    """`x` is `[B, C, *R]`, as a GroupNorm takes it. Any other is called with the channels last."""
    if norm is None:
        return x
    x = widened(x)
    if holds(norm, nn.GroupNorm):
        return call_wide(norm, x)
    return call_wide(norm, x.movedim(1, -1)).movedim(-1, 1)


def widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))
