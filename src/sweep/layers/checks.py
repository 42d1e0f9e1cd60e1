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


def check_input(layer: str, x: Tensor, data_dim: int | None, out_weight: Tensor) -> None:
    """`x` is `[B, *R, C]` for the layer whose output projection is `out_weight`.

    With no `data_dim`, R may have any of the allowed numbers of axes.
    """
    hidden_dim = out_weight.shape[0]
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
    if x.device != out_weight.device:
        raise ValueError(
            f"{layer}: the input is on {x.device}, but the weights are on {out_weight.device}"
        )
