"""What the layers require of their arguments and their input."""

from numbers import Integral

from torch import Tensor

DATA_DIMS = (1, 2, 3)


def check_sizes(layer: str, **sizes: int) -> None:
    """Each size is a whole number from 1 on."""
    for name, size in sizes.items():
        if isinstance(size, bool) or not isinstance(size, Integral) or size < 1:
            raise ValueError(f"{layer}: {name} must be a positive integer, not {size!r}")


def check_data_dim(layer: str, data_dim: int, causal: bool | None) -> None:
    """The data has one to three axes, and only one if the layer is causal."""
    check_sizes(layer, data_dim=data_dim)
    if data_dim not in DATA_DIMS:
        raise ValueError(f"{layer}: data_dim must be 1, 2 or 3, not {data_dim!r}")
    if causal and data_dim != 1:
        raise ValueError(f"{layer}: causal=True is for 1D, but data_dim is {data_dim}")


def check_call(
    layer: str, x: Tensor, data_dim: int | None, hidden_dim: int, weight: Tensor | None = None
) -> None:
    """`x` is `[B, *R, hidden_dim]`. With no `data_dim`, R may have any allowed number of axes.

    `weight` is that of a submodule which is as built. Any other may fetch its own when called.
    """
    allowed = DATA_DIMS if data_dim is None else (data_dim,)
    if x.ndim - 2 not in allowed or x.shape[-1] != hidden_dim:
        axes = "1 to 3" if data_dim is None else data_dim
        raise ValueError(
            f"{layer}: the input must be [batch, *extents, {hidden_dim}] with {axes} extent(s), "
            f"not {list(x.shape)}"
        )
    if x.numel() == 0:
        raise ValueError(f"{layer}: the input is empty: its shape is {list(x.shape)}")
    if not x.is_floating_point():
        raise ValueError(f"{layer}: the input must be floating point, not {x.dtype}")
    if weight is not None and x.device != weight.device:
        raise ValueError(
            f"{layer}: the input is on {x.device}, but the weights are on {weight.device}"
        )


def check_prefill(layer: str, causal: bool, x: Tensor, hidden_dim: int, max_length: int) -> None:
    """The layer can decode, and `x` is a context of at most `max_length` tokens."""
    if not causal:
        raise ValueError(f"{layer}: decoding needs a layer with causal=True")
    check_sizes(layer, max_length=max_length)
    check_call(layer, x, 1, hidden_dim)
    check_room(layer, x, hidden_dim, x.shape[0], 0, max_length)


def check_room(
    layer: str, x: Tensor, hidden_dim: int, batch: int, length: int, max_length: int
) -> None:
    """The tokens `x` can follow those of a state, which has `length` for each of `batch`."""
    check_call(layer, x, 1, hidden_dim)
    if x.shape[0] != batch:
        raise ValueError(
            f"{layer}: the input has a batch of {x.shape[0]}, but the state has one of {batch}"
        )
    if length + x.shape[1] > max_length:
        raise ValueError(
            f"{layer}: this makes {length + x.shape[1]} tokens, but max_length is {max_length}. "
            "Give prefill a larger one."
        )


def check_step(
    layer: str, token: Tensor, hidden_dim: int, batch: int, length: int, max_length: int
) -> None:
    """`check_room`, for exactly one token."""
    if token.ndim != 3 or token.shape[1] != 1:
        raise ValueError(
            f"{layer}: a step takes one token, [batch, 1, {hidden_dim}], not {list(token.shape)}"
        )
    check_room(layer, token, hidden_dim, batch, length, max_length)
