"""The fp8 matrix product from its definition, in float64."""

from collections.abc import Iterator

from torch import Tensor

from sweep.workloads.shared.pieces import piece_elements


def product(x: Tensor, w: Tensor) -> Iterator[Tensor]:
    """`x @ w.T` as consecutive pieces of its columns."""
    rows = x.double()
    for piece in w.split(max(piece_elements(w.device) // max(x.shape), 1)):
        yield rows @ piece.double().T
