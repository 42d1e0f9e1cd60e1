"""Hyena in one to three dimensions."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from sweep.backends import causal_conv1d
from sweep.backends.hyena import FILTER_WIDTH, TOO_MANY_TOKENS
from sweep.layers.checks import check_data_dim, check_input, check_sizes
from sweep.layers.filter_cache import FilterCache
from sweep.ops.dispatch.selection import (
    check_requested,
    choose,
    compute_dtype,
    implementation,
    needs_gradients,
)
from sweep.ops.hyena.op import WholeLayer, hyena_op
from sweep.ops.hyena.plain import (
    NORM_EPS,
    FilterWeights,
    TokenWeights,
    grid_radii,
    hyena_filter,
    hyena_torch,
)

GRIDS = ("single", "double")


def whole_layer(backend: str, backward: bool) -> WholeLayer | None:
    """None where the layer is plain PyTorch around the backend's long convolution."""
    found = implementation("hyena", backend)
    return found if isinstance(found, WholeLayer) and not backward else None


class Hyena(nn.Module):
    """A gated long convolution whose filter is a small network of the taps' coordinates.

    The filter spans the input on the grid `single`, and twice the input on `double`. `causal` is
    for 1D, where it is the default. The filter is generated on every call, unless `cache_filter`
    keeps it between calls that need no gradient for it. `short_conv_backend` is one of
    `causal_conv1d`'s. It applies where the short conv is causal and `backend` does not fuse it.

    The layer takes any extents, so its last filter weights start without nvSubquadratic's factor
    of `G ** (-data_dim / 2)`, for a filter of `2G - 1` taps an axis.
    """

    def __init__(
        self,
        hidden_dim: int,
        data_dim: int,
        *,
        grid: str = "single",
        causal: bool | None = None,
        cache_filter: bool = False,
        backend: str = "auto",
        short_conv_backend: str = "auto",
    ) -> None:
        super().__init__()
        check_sizes("Hyena", hidden_dim=hidden_dim)
        check_data_dim("Hyena", data_dim, causal)
        check_requested("hyena", backend)
        check_requested("causal_conv1d", short_conv_backend)
        if grid not in GRIDS:
            raise ValueError(f"Hyena: grid must be 'single' or 'double', not {grid!r}")
        self.hidden_dim = hidden_dim
        self.data_dim = data_dim
        self.grid = grid
        self.causal = data_dim == 1 if causal is None else causal
        self.cache_filter = cache_filter
        self.backend = backend
        self.short_conv_backend = short_conv_backend
        self.mixer = _Mixer(hidden_dim, data_dim)
        self.qkv_proj = nn.Linear(hidden_dim, 3 * hidden_dim, bias=False)
        self.out_proj = nn.Linear(hidden_dim, hidden_dim, bias=False)
        self._filters = FilterCache()

    def forward(self, x: Tensor) -> Tensor:
        """Mix the tokens of `[B, *R, C]`."""
        weights, network = self._token_weights(), self._filter_weights()
        check_input("Hyena", x, self.data_dim, weights.out)
        extents, dtype = x.shape[1:-1], compute_dtype(x)
        backward = needs_gradients((x, *weights, *network))
        backend = choose(
            "hyena",
            self.backend,
            x.device,
            dtype,
            extents,
            hidden_dim=self.hidden_dim,
            # Only a huge batch matters to the choice. Without it a compiled graph takes any.
            batch_size=x.shape[0] if x.numel() >= TOO_MANY_TOKENS * self.hidden_dim else 1,
            grid=self.grid,
            causal=self.causal,
            backward=backward,
        )
        whole = whole_layer(backend, backward)
        cached = self.cache_filter and not (
            needs_gradients(network) or torch.compiler.is_exporting()
        )
        h = self._cached_filter(network, whole, extents, dtype) if cached else None
        if whole is not None and torch.compiler.is_compiling():
            settings = (self.grid, self.causal, dtype, backend)
            y: Tensor = hyena_op(x, list(weights), list(network), h, *settings)
            return y
        if whole is not None:
            return whole.forward(x, weights, network, h, self.grid, self.causal, dtype)
        if h is None:
            h = hyena_filter(network, grid_radii(extents, self.grid), self.causal)
        short_conv = self.chosen_short_conv(x, dtype)
        return hyena_torch(x, weights, h, network.shortcut, self.causal, backend, short_conv)

    def chosen_short_conv(self, x: Tensor, dtype: torch.dtype) -> str:
        """The backend of the short conv for this input, where that is a step of its own."""
        if not self.causal:
            return causal_conv1d.TORCH.name
        # Only other packages' kernels limit the batch. Without it a compiled graph takes any.
        batch = 1 if self.short_conv_backend == "auto" else x.shape[0]
        return choose(
            "causal_conv1d",
            self.short_conv_backend,
            x.device,
            dtype,
            x.shape[1:-1],
            batch_size=batch,
            hidden_dim=3 * self.hidden_dim,
        )

    def extra_repr(self) -> str:
        """The settings that the submodules do not show."""
        return (
            f"data_dim={self.data_dim}, grid={self.grid!r}, causal={self.causal}, "
            f"cache_filter={self.cache_filter}, backend={self.backend!r}, "
            f"short_conv_backend={self.short_conv_backend!r}"
        )

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _cached_filter(
        self,
        network: FilterWeights,
        whole: WholeLayer | None,
        extents: torch.Size,
        dtype: torch.dtype,
    ) -> Tensor:
        """The filter in the form that the backend takes."""

        def generate() -> Tensor:
            if whole is not None:
                return whole.filter(network, extents, self.grid, self.causal, dtype)
            return hyena_filter(network, grid_radii(extents, self.grid), self.causal)

        key = (whole, extents, dtype, self.grid, self.causal)
        return self._filters.get(key, network, generate)

    def _token_weights(self) -> TokenWeights:
        parts = _parts(self)
        mixer = _parts(parts["mixer"])
        return TokenWeights(
            _weight(parts["qkv_proj"]),
            _weight(mixer["short_conv"]),
            _weight(mixer["pixelhyena_norm"]),
            _weight(mixer["pixelhyena_norm"], "bias"),
            _weight(parts["out_proj"]),
        )

    def _filter_weights(self) -> FilterWeights:
        conv = _parts(_parts(self)["mixer"])["global_conv"]
        kernel = _parts(_parts(conv)["kernel"])
        embed = _parts(kernel["positional_embedding"])["linear"]
        network = []
        for linear in (embed, *_parts(kernel["hidden_linears"]).values(), kernel["out_linear"]):
            network += [_weight(linear), _weight(linear, "bias")]
        return FilterWeights._make([*network, _weight(conv, "shortcut")])


# A module's attributes are slow to get: these 25 would be a sixth of a small call's time.


def _parts(module: nn.Module) -> dict[str, Any]:
    return module._modules


def _weight(module: nn.Module, name: str = "weight") -> Tensor:
    """Under a parametrization it is no parameter."""
    found = module._parameters.get(name)
    return getattr(module, name) if found is None else found


# The modules below only hold parameters, under the names of nvSubquadratic's checkpoints.


class _Mixer(nn.Module):
    def __init__(self, hidden_dim: int, data_dim: int) -> None:
        super().__init__()
        conv = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[data_dim - 1]
        channels = 3 * hidden_dim
        self.global_conv = _GlobalConv(hidden_dim, data_dim)
        self.short_conv = conv(channels, channels, 3, groups=channels, bias=False)
        self.pixelhyena_norm = nn.LayerNorm(hidden_dim, eps=NORM_EPS)


class _GlobalConv(nn.Module):
    def __init__(self, hidden_dim: int, data_dim: int) -> None:
        super().__init__()
        bound = math.sqrt(1 / hidden_dim)
        self.kernel = _FilterNetwork(hidden_dim, data_dim)
        self.shortcut = nn.Parameter(torch.empty(hidden_dim).uniform_(-bound, bound))


class _FilterNetwork(nn.Module):
    def __init__(self, hidden_dim: int, data_dim: int) -> None:
        super().__init__()
        bound = math.sqrt(6 / FILTER_WIDTH)
        self.positional_embedding = nn.ModuleDict(
            {"linear": _uniform_linear(data_dim, FILTER_WIDTH, 20 * math.pi / data_dim)}
        )
        self.hidden_linears = nn.ModuleList(
            _uniform_linear(FILTER_WIDTH, FILTER_WIDTH, bound) for _ in range(2)
        )
        self.out_linear = _uniform_linear(FILTER_WIDTH, hidden_dim, bound)


def _uniform_linear(inputs: int, outputs: int, bound: float) -> nn.Linear:
    linear = nn.Linear(inputs, outputs)
    nn.init.uniform_(linear.weight, -bound, bound)
    nn.init.zeros_(linear.bias)
    return linear
