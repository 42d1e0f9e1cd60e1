"""Mamba over tokens in raster order."""

from torch import Tensor, nn

from sweep.layers.checks import check_input, check_sizes
from sweep.layers.mamba_block import MambaBlock
from sweep.ops.selection import check_requested, choose, compute_dtype, needs_gradients


class Mamba(nn.Module):
    """The sum of two Mamba2 blocks, forwards and backwards. With `causal` (1D), the first."""

    def __init__(
        self,
        hidden_dim: int,
        *,
        headdim: int = 64,
        expand: int = 2,
        causal: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        check_sizes("Mamba", hidden_dim=hidden_dim, headdim=headdim, expand=expand)
        check_requested("mamba", backend)
        if expand * hidden_dim % headdim:
            raise ValueError(
                f"Mamba: headdim ({headdim}) must divide expand * hidden_dim "
                f"({expand * hidden_dim})"
            )
        self.hidden_dim = hidden_dim
        self.headdim = headdim
        self.expand = expand
        self.causal = causal
        self.backend = backend
        self.core_layer = MambaBlock(hidden_dim, headdim, expand)
        self.core_layer_rev = None if causal else MambaBlock(hidden_dim, headdim, expand)

    def forward(self, x: Tensor) -> Tensor:
        """Mix the tokens of `[B, *R, C]`."""
        check_input("Mamba", x, 1 if self.causal else None, self.core_layer.out_proj.weight)
        dtype = compute_dtype(x)
        backend = choose(
            "mamba",
            self.backend,
            x.device,
            dtype,
            x.shape[1:-1],
            batch_size=x.shape[0],
            hidden_dim=self.hidden_dim,
            mamba_headdim=self.headdim,
            expand=self.expand,
            causal=self.causal,
            backward=needs_gradients((x, self.core_layer.in_proj.weight)),
        )
        tokens = x.flatten(1, -2)
        if backend != "torch":
            tokens = tokens.to(dtype)  # Once for both directions, and before the flip.
        y: Tensor = self.core_layer(tokens, backend)
        if self.core_layer_rev is not None:
            y = y + self.core_layer_rev(tokens.flip(1), backend).flip(1)
        return y.reshape(x.shape)

    def extra_repr(self) -> str:
        """The settings that the submodules do not show."""
        return f"headdim={self.headdim}, causal={self.causal}, backend={self.backend!r}"
