"""The layer: its arguments, and the choice between a backend's kernels and its modules."""

from collections.abc import Sequence
from dataclasses import asdict

import torch
from torch import Tensor, nn

from sweep.backends import causal_conv1d
from sweep.backends.fftconv import CIRCULAR
from sweep.backends.hyena import OTHER, PLAIN, TOO_MANY_TOKENS
from sweep.layers.checks import (
    check_call,
    check_data_dim,
    check_prefill,
    check_room,
    check_sizes,
    check_step,
)
from sweep.layers.hyena import decoding
from sweep.layers.hyena.call import Call
from sweep.layers.hyena.decoding import HyenaState
from sweep.layers.hyena.mixer import Mixer
from sweep.layers.hyena.options import FORMS, check_choice, settle
from sweep.layers.hyena.seal import Seal
from sweep.layers.hyena.whole import grouped, on_grid, places, unchanged, weights_of, whole_layer
from sweep.layers.submodules import as_built, parts
from sweep.ops.dispatch.selection import check_requested, choose, compute_dtype, needs_gradients
from sweep.ops.hyena.op import WholeLayer, hyena_op
from sweep.ops.hyena.pytorch import FilterWeights, TokenWeights, filter_taps, grid_radii
from sweep.ops.long_conv.boundary import circular_axes

GRIDS = ("single", "double")


class Hyena(nn.Module):
    """A gated long convolution whose filter is a small network of the taps' coordinates.

    With q, k and v from `qkv_proj` and a short conv, it is `out_proj` of

        output_norm(fftconv(inner_norm(qk_norm(q) * key_gate(k)), mask(filter)) * value_gate(v))

    A gate or norm that is None is that of `form`, and so is the mask. docs/layers/hyena.md has
    each option. `exact_form` is the form whose options these are, or else None. `filter_step` and
    `mask_bounds` do not count there.

    The filter spans the input on the grid `single`, and twice the input on `double`. `causal` is
    for 1D with zero padding, where it is the default. The filter is generated on every call, unless
    `cache_filter` keeps it between calls that need no gradient for it. `short_conv_backend` is one
    of `causal_conv1d`'s. It applies where the short conv is causal and `backend` does not fuse it.

    The layer takes any extents, so its last filter weights start without nvSubquadratic's factor
    of `G ** (-data_dim / 2)`, for a filter of `2G - 1` taps an axis.
    """

    def __init__(
        self,
        hidden_dim: int,
        data_dim: int,
        *,
        form: str = "plain",
        grid: str = "single",
        causal: bool | None = None,
        boundary: str | Sequence[str] = "zero",
        key_gate: str | None = None,
        value_gate: str | None = None,
        qk_norm: str | None = None,
        inner_norm: str | None = None,
        output_norm: str | None = None,
        norm_eps: float | None = None,
        norm_groups: int = 1,
        mask: str | None = None,
        mask_bounds: Sequence[float] | None = None,
        filter_width: int = 32,
        filter_embedding_width: int | None = None,
        filter_depth: int = 3,
        filter_activation: str = "sin",
        filter_step: float | Sequence[float] | None = None,
        filter_bias: bool = True,
        short_conv_bias: bool = False,
        qkv_bias: bool = False,
        out_bias: bool = False,
        cache_filter: bool = False,
        backend: str = "auto",
        short_conv_backend: str = "auto",
    ) -> None:
        super().__init__()
        check_sizes("Hyena", hidden_dim=hidden_dim)
        check_data_dim("Hyena", data_dim, causal)
        check_requested("hyena", backend)
        check_requested("causal_conv1d", short_conv_backend)
        check_choice("grid", grid, GRIDS)
        self._circular = circular_axes("Hyena", boundary, data_dim, bool(causal))
        self.options = options = settle(
            hidden_dim,
            data_dim,
            form,
            boundary=boundary,
            key_gate=key_gate,
            value_gate=value_gate,
            qk_norm=qk_norm,
            inner_norm=inner_norm,
            output_norm=output_norm,
            norm_eps=norm_eps,
            norm_groups=norm_groups,
            mask=mask,
            mask_bounds=mask_bounds,
            filter_width=filter_width,
            filter_embedding_width=filter_embedding_width,
            filter_depth=filter_depth,
            filter_activation=filter_activation,
            filter_step=filter_step,
            filter_bias=filter_bias,
            short_conv_bias=short_conv_bias,
            qkv_bias=qkv_bias,
            out_bias=out_bias,
        )
        self.exact_form = options.exact_form
        self.hidden_dim = hidden_dim
        self.data_dim = data_dim
        self.grid = grid
        self.causal = data_dim == 1 and options.boundary != CIRCULAR if causal is None else causal
        self.cache_filter = cache_filter
        self.backend = backend
        self.short_conv_backend = short_conv_backend
        self.mixer = Mixer(hidden_dim, data_dim, options)
        self.qkv_proj = nn.Linear(hidden_dim, 3 * hidden_dim, bias=options.qkv_bias)
        self.out_proj = nn.Linear(hidden_dim, hidden_dim, bias=options.out_bias)
        self._seal = Seal()

    def forward(self, x: Tensor) -> Tensor:
        """Mix the tokens of `[B, *R, C]`."""
        form, compiling = self.exact_form, torch.compiler.is_compiling()
        if form is None or (found := self._weights(compiling)) is None:
            first = self.qkv_proj
            weight = first._parameters.get("weight") if as_built(first, nn.Linear) else None
            check_call("Hyena", x, self.data_dim, self.hidden_dim, weight)
            return self._by_modules(x, None)
        weights, network = found
        hidden_dim, grid, causal = self.hidden_dim, self.grid, self.causal
        check_call("Hyena", x, self.data_dim, hidden_dim, weights.out)
        extents, dtype = x.shape[1:-1], compute_dtype(x)
        backward = needs_gradients((x, *weights, *network))
        backend = choose(
            "hyena",
            self.backend,
            x.device,
            dtype,
            extents,
            hidden_dim=hidden_dim,
            # Only a huge batch matters to the choice. Without it a compiled graph takes any.
            batch_size=x.shape[0] if x.numel() >= TOO_MANY_TOKENS * hidden_dim else 1,
            form=form,
            grid=grid,
            causal=causal,
            backward=backward,
        )
        whole = whole_layer(backend, form, backward, dtype)
        if whole is None:
            return self._by_modules(x, backend)
        network = on_grid(self, network, extents)
        if backward:
            return whole.train(x, weights, network, grid, causal, dtype)
        cached = self.cache_filter and self._may_cache(x)
        h = self._cached_filter(network, whole, extents, dtype) if cached else None
        if compiling:
            y: Tensor = hyena_op(
                x, weights.listed(), network.listed(), h, grid, causal, dtype, backend
            )
            return y
        return whole.forward(x, weights, network, h, grid, causal, dtype)

    @torch.no_grad()
    def prefill(self, x: Tensor, max_length: int) -> tuple[Tensor, HyenaState]:
        """The output for the context `[B, L, C]`, and the state from which `step` goes on.

        The filter is that of `max_length` tokens, and is generated now.
        """
        check_prefill("Hyena", self.causal, x, self.hidden_dim, max_length)
        return decoding.prefill(self, x, max_length)

    @torch.no_grad()
    def extend(self, x: Tensor, state: HyenaState) -> HyenaState:
        """The state after more context `[B, L, C]`, without the outputs and so in linear time."""
        check_room("Hyena", x, self.hidden_dim, len(state.history), state.length, state.max_length)
        return decoding.extend(self, x, state)

    @torch.no_grad()
    def step(self, token: Tensor, state: HyenaState) -> tuple[Tensor, HyenaState]:
        """The output for one more token `[B, 1, C]`, and the next state, which shares `history`."""
        batch = len(state.history)
        check_step("Hyena", token, self.hidden_dim, batch, state.length, state.max_length)
        return decoding.step(self, token, state)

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

    def chosen_long_conv(
        self, requested: str, x: Tensor, taps: tuple[int, ...], backward: bool
    ) -> str:
        """The backend of the long convolution for this input, where that is a step of its own."""
        return choose(
            "hyena",
            requested,
            x.device,
            compute_dtype(x),
            x.shape[1:-1],
            hidden_dim=self.hidden_dim,
            form=OTHER,
            taps=taps,
            causal=self.causal,
            backward=backward,
        )

    def extra_repr(self) -> str:
        """The settings that the submodules do not show."""
        form = self.exact_form or PLAIN
        usual = asdict(FORMS[form])
        own = {name: value for name, value in asdict(self.options).items() if value != usual[name]}
        names = ("data_dim", "grid", "causal", "cache_filter", "backend", "short_conv_backend")
        settings = {name: getattr(self, name) for name in names} | {"form": form} | own
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())

    def _weights(self, compiling: bool) -> tuple[TokenWeights, FilterWeights] | None:
        """None unless the layer is still its `exact_form` of them."""
        if not compiling and (sealed := self._seal.weights(self)) is not None:
            return grouped(sealed) if sealed else weights_of(self)
        if not unchanged(self):
            return None
        if not compiling:
            self._seal.set(self, places(self))
        return weights_of(self)

    def _by_modules(self, x: Tensor, backend: str | None) -> Tensor:
        """`backend` is that of the long convolution, if it has been chosen."""
        dtype, axes = compute_dtype(x), list(zip(x.shape[1:-1], self._circular, strict=True))
        radii = tuple(grid_radii([r], "single" if wraps else self.grid)[0] for r, wraps in axes)
        if backend is None:
            own = zip(axes, filter_taps(radii, self.causal), strict=True)
            taps = tuple(2 * r - 1 if wraps else count for (r, wraps), count in own)
            backend = self.chosen_long_conv(self.backend, x, taps, torch.is_grad_enabled())
        cached = self.cache_filter and self._may_cache(x)
        short_conv = self.chosen_short_conv(x, dtype)
        call = Call(radii, self._circular, self.causal, dtype, backend, short_conv, cached)
        y: Tensor = self.out_proj(self.mixer(self.qkv_proj(x), call))
        return y

    @staticmethod
    def _may_cache(x: Tensor) -> bool:
        return not (x.is_meta or torch.compiler.is_exporting())

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _cached_filter(
        self, network: FilterWeights, whole: WholeLayer, extents: torch.Size, dtype: torch.dtype
    ) -> Tensor:
        """The filter in the form that the backend takes."""
        settings = (extents, self.grid, self.causal, dtype)
        filters = parts(parts(self)["mixer"])["global_conv"].filters
        h: Tensor = filters.get(
            (whole, settings), network.listed(), lambda: whole.filter(network, *settings)
        )
        return h
