"""Attention over all tokens."""

from torch import Tensor, nn

from sweep.layers.checks import check_data_dim, check_input, check_sizes
from sweep.ops.attention.rope import unit_heads
from sweep.ops.dispatch.selection import (
    check_requested,
    choose,
    compute_dtype,
    implementation,
    needs_gradients,
)


class Attention(nn.Module):
    """Multi-head attention with L2-normalised queries and keys, and a softmax scale of 1.

    With `rope`, a head is split into one block for each axis. In a block of 2m channels, channel i
    pairs with i + m and turns by `position * 10000 ** (-i / m)`. A head whose size is no multiple
    of `2 * data_dim` is not turned. `causal` is for 1D.
    """

    def __init__(
        self,
        hidden_dim: int,
        data_dim: int,
        num_heads: int,
        *,
        rope: bool = True,
        causal: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        check_sizes("Attention", hidden_dim=hidden_dim, num_heads=num_heads)
        check_data_dim("Attention", data_dim, causal)
        check_requested("attention", backend)
        if hidden_dim % num_heads:
            raise ValueError(
                f"Attention: num_heads ({num_heads}) must divide hidden_dim ({hidden_dim})"
            )
        self.hidden_dim = hidden_dim
        self.data_dim = data_dim
        self.num_heads = num_heads
        self.rope = rope and (hidden_dim // num_heads) % (2 * data_dim) == 0
        self.causal = causal
        self.backend = backend
        self.qkv_proj = nn.Linear(hidden_dim, 3 * hidden_dim, bias=False)
        self.out_proj = nn.Linear(hidden_dim, hidden_dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Mix the tokens of `[B, *R, C]`."""
        check_input("Attention", x, self.data_dim, self.out_proj.weight)
        backend = choose(
            "attention",
            self.backend,
            x.device,
            compute_dtype(x),
            x.shape[1:-1],
            batch_size=x.shape[0],
            hidden_dim=self.hidden_dim,
            num_heads=self.num_heads,
            causal=self.causal,
            backward=needs_gradients((x, self.qkv_proj.weight)),
        )
        heads = self.qkv_proj(x).unflatten(-1, (3 * self.num_heads, -1))
        qk, v = heads.split(2 * self.num_heads, dim=-2)
        q, k = unit_heads(qk, self.rope).flatten(1, -3).chunk(2, dim=-2)
        mixed = implementation("attention", backend)(q, k, v.flatten(1, -3), self.causal)
        y: Tensor = self.out_proj(mixed.reshape(x.shape))
        return y

    def extra_repr(self) -> str:
        """The settings that the submodules do not show."""
        return (
            f"data_dim={self.data_dim}, num_heads={self.num_heads}, rope={self.rope}, "
            f"causal={self.causal}, backend={self.backend!r}"
        )
