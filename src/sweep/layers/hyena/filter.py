"""The long convolution, and the network and the mask that give its filter."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sweep.layers.hyena.call import Call, Carry, pieces
from sweep.layers.hyena.filter_cache import FilterCache
from sweep.layers.hyena.options import ACTIVATIONS, NONE, Options
from sweep.layers.hyena.wide import FilterLinear, call_wide
from sweep.layers.submodules import as_built, parts, weight_of
from sweep.ops.dispatch.selection import needs_gradients, without_autocast
from sweep.ops.hyena.pytorch import (
    TENTH_AT_ONE,
    axis_coordinates,
    bounded,
    gaussian_bounds,
    long_conv,
)
from sweep.ops.long_conv.boundary import periodic

# Without a fixed step, a new layer cannot know the least std that its extents will allow.
_NARROWEST_AT_FIRST = 1 / 32
_DECAYS_AT_FIRST = (2.3, 13.81)


class Embedding(nn.Module):
    """Sines of the taps' coordinates."""

    def __init__(self, data_dim: int, width: int, bias: bool) -> None:
        super().__init__()
        self.linear = FilterLinear(data_dim, width, bias, 20 * math.pi / data_dim)

    def forward(self, coordinates: Tensor) -> Tensor:
        return call_wide(self.linear, coordinates).sin()


class FilterNetwork(nn.Module):
    """From coordinates `[*K, N]` to taps `[*K, C]`."""

    def __init__(self, hidden_dim: int, data_dim: int, options: Options) -> None:
        super().__init__()
        self.activation = options.filter_activation
        bias, width = options.filter_bias, options.filter_width
        widths = [options.filter_embedding_width, *[width] * (options.filter_depth - 1)]

        def linear(inputs: int, outputs: int) -> FilterLinear:
            return FilterLinear(inputs, outputs, bias, math.sqrt(6 / inputs))

        self.positional_embedding = Embedding(data_dim, widths[0], bias)
        self.hidden_linears = nn.ModuleList(linear(inputs, width) for inputs in widths[:-1])
        self.out_linear = linear(widths[-1], hidden_dim)

    def forward(self, coordinates: Tensor) -> Tensor:
        hidden = self.positional_embedding(coordinates)
        for linear in self.hidden_linears:
            hidden = ACTIVATIONS[self.activation](call_wide(linear, hidden))
        return call_wide(self.out_linear, hidden)


def network_linears(network: nn.Module) -> list[nn.Module] | None:
    """Its linear layers in order. None unless their weights are all that it depends on."""
    if not as_built(network, FilterNetwork):
        return None
    layers = parts(network)
    if not as_built(embedding := layers["positional_embedding"], Embedding):
        return None
    hidden = parts(layers["hidden_linears"]).values()
    linears = [parts(embedding)["linear"], *hidden, layers["out_linear"]]
    for linear in linears:
        if not as_built(linear, FilterLinear):
            return None
    return linears


class GaussianMask(nn.Module):
    """Multiplies the taps by `exp(-0.5 * sum over axes of (t / std) ** 2)`."""

    def __init__(self, hidden_dim: int, data_dim: int, options: Options) -> None:
        super().__init__()
        fixed = gaussian_bounds(min(options.filter_step)) if options.filter_step else None
        self.bounds = options.mask_bounds or fixed  # None: they follow the extents
        self.std_param = nn.Parameter(torch.empty(data_dim, hidden_dim))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        least, most = self.bounds or (_NARROWEST_AT_FIRST, math.inf)
        first, last = map(math.log10, (least, min(max(least, TENTH_AT_ONE), most)))
        std = self.std_param
        _fill_rows(std, torch.logspace(first, last, std.shape[1], device=std.device))

    def forward(self, taps: Tensor, coordinates: Tensor, step: float) -> Tensor:
        std = bounded(self.std_param.to(taps.dtype), self.bounds or gaussian_bounds(step))
        return taps * (coordinates.square() @ (-0.5 / std.square())).exp()


class ExponentialMask(nn.Module):
    """Multiplies the taps by `exp(-sum over axes of |t * weight|)`."""

    def __init__(self, hidden_dim: int, data_dim: int, _: Options) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(data_dim, hidden_dim))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        axes, channels = self.weight.shape
        decays = torch.linspace(*_DECAYS_AT_FIRST, channels, device=self.weight.device)
        _fill_rows(self.weight, decays / axes)

    def forward(self, taps: Tensor, coordinates: Tensor, step: float) -> Tensor:
        return taps * (coordinates.abs() @ -self.weight.to(taps.dtype).abs()).exp()


def _fill_rows(weight: Tensor, row: Tensor) -> None:
    """Also where `fully_shard` has left each process some of the rows."""
    getattr(weight, "to_local", weight.detach)().copy_(row)


# Each mask, and the name of its weight.
_MASKS = {"gaussian": (GaussianMask, "std_param"), "exponential": (ExponentialMask, "weight")}


class GlobalConv(nn.Module):
    """Convolves `[B, C, *R]` with the filter, and adds `shortcut` times the input."""

    def __init__(self, hidden_dim: int, data_dim: int, options: Options) -> None:
        super().__init__()
        self.options = options
        self.kernel = FilterNetwork(hidden_dim, data_dim, options)
        masked = options.mask != NONE
        self.mask = _MASKS[options.mask][0](hidden_dim, data_dim, options) if masked else None
        self.shortcut = nn.Parameter(torch.empty(hidden_dim))
        self.filters = FilterCache()
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = math.sqrt(1 / len(self.shortcut))
        nn.init.uniform_(self.shortcut, -bound, bound)

    def forward(self, u: Tensor, call: Call) -> Tensor:
        if call.carry is not None:
            return self._decode(u, call, call.carry)
        weights = self._filter_weights() if call.cache_filter else None
        if weights is None or needs_gradients(weights):
            h = self._filter(u, call)
        else:
            h = self._cached_filter(u, call, weights)
        return long_conv(call.backend, u, h, self.shortcut, call.causal, call.dtype)

    def axes(self, radii: Sequence[int], causal: bool, like: Tensor) -> list[Tensor]:
        """The taps' coordinates along each axis."""
        steps = self.options.filter_step or [None] * len(radii)
        pairs = zip(radii, steps, strict=True)
        return [axis_coordinates(radius, step, causal, like) for radius, step in pairs]

    def taps(self, axes: Sequence[Tensor], radii: Sequence[int]) -> Tensor:
        """The filter `[*K, C]` on the grid of these coordinates, which may be a part of it."""
        coordinates = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)
        # bf16 cannot tell neighbouring coordinates apart.
        with without_autocast(coordinates.device):
            taps: Tensor = self.kernel(coordinates)
            if self.mask is not None:
                taps = self.mask(taps, coordinates, 1 / max(1, *radii))
        return taps

    def step_taps(self, like: Tensor, call: Call) -> Tensor:
        """The causal filter `[K, C]` as a state keeps it."""
        (coordinates,), channels = self.axes(call.radii, True, like), len(self.shortcut)
        taps = like.new_empty((len(coordinates), channels), dtype=call.dtype)
        for piece in pieces(len(taps), max(channels, self.options.filter_width)):
            taps[piece] = self.taps([coordinates[piece]], call.radii)
        taps[0] += self.shortcut
        return taps

    def _decode(self, u: Tensor, call: Call, carry: Carry) -> Tensor:
        """`u` is the whole context, or one more token."""
        if is_context := carry.length == 0:
            carry.start(self.step_taps(u, call), len(u))
        carry.append(u)
        if is_context:
            return carry.convolve_context(u, torch.empty_like(u), call)
        return carry.last_output(carry.history, carry.taps, carry.length).unsqueeze(-1)

    def _filter(self, u: Tensor, call: Call) -> Tensor:
        taps = self.taps(self.axes(call.radii, call.causal, u), call.radii)
        return periodic(taps.movedim(-1, 0).unsqueeze(0), u.shape[2:], call.circular)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _cached_filter(self, u: Tensor, call: Call, weights: Sequence[Tensor]) -> Tensor:
        key = (u.shape[2:], u.dtype, call.radii, call.circular, call.causal)
        return self.filters.get(key, weights, lambda: self._filter(u, call))

    def _filter_weights(self) -> list[Tensor] | None:
        """None unless they are all that the filter depends on."""
        if (linears := network_linears(self.kernel)) is None:
            return None
        weights = [weight_of(linear, name) for linear in linears for name in ("weight", "bias")]
        if self.mask is not None:
            names = [name for kind, name in _MASKS.values() if as_built(self.mask, kind)]
            if not names:
                return None
            weights.append(weight_of(self.mask, names[0]))
        return [weight for weight in weights if weight is not None]
